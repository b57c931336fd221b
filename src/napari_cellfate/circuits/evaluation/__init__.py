"""Scoring of link predictions on held-out pairs."""
