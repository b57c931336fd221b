"""Studies of speed and accuracy. `python -m benchmarks` runs the timed ones."""
