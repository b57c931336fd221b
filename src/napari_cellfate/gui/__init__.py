"""Layers and docks: the only package that knows napari and Qt."""
