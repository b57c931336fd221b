"""The Types dock: a circuit, its layers, and one page for each model of it."""
