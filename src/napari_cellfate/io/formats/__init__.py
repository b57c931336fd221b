"""One module for each track file format."""
