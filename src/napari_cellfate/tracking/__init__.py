"""Linking masks into tracks, and editing lineages."""
