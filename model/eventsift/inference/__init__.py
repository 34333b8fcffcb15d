"""Batched forward passes, decoding and suggestion thresholds."""
