"""The findings and the methods paragraph of a hazard result, as text."""
