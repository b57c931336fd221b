"""Likelihoods and penalised solvers for the hazard model."""
