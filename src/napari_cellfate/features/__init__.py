"""Named features of each detection, with their units."""
