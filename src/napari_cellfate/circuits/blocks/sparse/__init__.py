"""An approximate sampler whose cost follows the links, for large circuits with many types."""
