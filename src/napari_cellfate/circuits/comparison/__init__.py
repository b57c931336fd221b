"""Comparison of circuit models on held-out links."""
