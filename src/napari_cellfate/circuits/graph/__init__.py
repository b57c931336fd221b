"""The validated circuit, and reading it from tables."""
