"""What drives an event: the risk table, its fit, and the checks of that fit."""
