"""Choices made before the chains run: geometry, layout, weights and likelihood."""
