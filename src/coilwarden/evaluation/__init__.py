"""Metrics, comparisons and the paper's experiments."""
