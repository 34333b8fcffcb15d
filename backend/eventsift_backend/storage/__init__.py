"""The files under MODEL_DIR."""
