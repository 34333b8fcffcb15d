"""Documents, label schemas and text segmentation."""
