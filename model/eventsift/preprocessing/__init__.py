"""Conversion of documents to tokens, windows, targets and tensors."""
