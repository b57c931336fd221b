"""Colonies and circuits with a known truth."""
