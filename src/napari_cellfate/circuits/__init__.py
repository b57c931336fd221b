"""Cell types from connectivity."""
