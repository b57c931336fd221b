"""The States dock: call states from a marker or a column, and correct them."""
