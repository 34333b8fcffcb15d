"""Simulated active learning on a labelled corpus."""
