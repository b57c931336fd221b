"""Predict the rate and the probability of an event from a fitted model."""
