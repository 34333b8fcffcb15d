"""Metrics, confidence intervals, forecasts and annotation cost."""
