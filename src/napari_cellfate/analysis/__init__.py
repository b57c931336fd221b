"""Whole analyses: from files to results, saved and reopened."""
