"""Continuous cell types: each cell is a point, and a latent kernel gives the odds of a link."""
