"""Residuals and goodness-of-fit checks."""
