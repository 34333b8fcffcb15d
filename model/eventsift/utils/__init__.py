"""File, process and progress utilities."""
