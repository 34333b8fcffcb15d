"""Strategies that select the texts to label next."""
