"""Conversion between track tables and movies."""
