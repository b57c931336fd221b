"""The Lineage dock: the tree, the selected cell's trace, and the table of cells."""
