"""The Data dock: from files and layers to checked movies, and the saved analysis."""
