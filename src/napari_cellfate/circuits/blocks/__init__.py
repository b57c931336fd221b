"""Cell types from connectivity: the distance-dependent block model."""
