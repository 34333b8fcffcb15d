"""Label Studio's API, label configs, results and export files."""
