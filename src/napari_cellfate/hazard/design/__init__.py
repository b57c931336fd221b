"""Model terms and the design matrix."""
