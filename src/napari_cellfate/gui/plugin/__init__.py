"""The entry points that `napari.yaml` names."""
