"""The Hazard dock: what drives a change of state, a division or a disappearance."""
