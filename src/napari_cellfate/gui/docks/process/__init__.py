"""The Process dock: all transitions, descriptive plots and predictions."""
