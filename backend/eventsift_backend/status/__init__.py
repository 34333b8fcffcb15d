"""The status page, its JSON form and the metrics. They read only MODEL_DIR."""
