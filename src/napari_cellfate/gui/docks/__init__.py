"""One subpackage for each dock widget."""
