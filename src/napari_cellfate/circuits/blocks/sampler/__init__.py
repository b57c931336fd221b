"""The Markov chain sampler of the block model."""
