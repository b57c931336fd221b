"""Open each dock and each shipped sample in a real window, from whichever copy is installed."""

import os

os.environ["NAPARI_CONFIG"] = ""

import napari
from npe2 import PluginManifest

from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.dock import PLUGIN, open_dock

contributions = PluginManifest.from_distribution(PLUGIN).contributions
for sample in contributions.sample_data:
    if sample.key != "epidermis":  # That one is a download.
        viewer = napari.Viewer()
        viewer.open_sample(PLUGIN, sample.key)
        docks = [open_dock(viewer, widget.display_name) for widget in contributions.widgets]
        analysis = Session.from_viewer(viewer).analysis
        assert viewer.layers and (analysis.movies or analysis.circuit), sample.key
        print(f"{sample.display_name}: {len(viewer.layers)} layers, {len(docks)} docks")
        viewer.close()
