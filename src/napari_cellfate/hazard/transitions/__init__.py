"""Every transition between states, with division and disappearance as exits from each state."""
