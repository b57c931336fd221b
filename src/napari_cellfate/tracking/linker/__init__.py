"""A probabilistic linker of masks that estimates its parameters from the movie."""
