"""Each statistical figure, drawn on a Matplotlib figure that the caller supplies."""
