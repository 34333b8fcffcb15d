"""Corpus files: JSON Lines, brat standoff and plain text."""
