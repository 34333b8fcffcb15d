"""The neural network and its losses."""
