"""The worker's steps for one project."""
