"""The current movie as napari layers. The movie is the truth, and they are views of it."""
