"""Estimates, confidence intervals and contrasts."""
