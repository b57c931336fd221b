"""Hidden causes: a spatial random field, an inherited factor, and the marker delay."""
