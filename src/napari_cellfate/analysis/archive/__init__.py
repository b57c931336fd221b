"""The `.cellfate` archive of an analysis."""
