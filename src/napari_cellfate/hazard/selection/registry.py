"""The selection methods, keyed by the values of `HazardSettings.method`."""

from napari_cellfate.hazard.selection.adjusted import AdjustedSelection
from napari_cellfate.hazard.selection.method import SelectionMethod
from napari_cellfate.hazard.selection.strasser import StrasserSelection

METHODS: dict[str, SelectionMethod] = {"exact": AdjustedSelection(), "paper": StrasserSelection()}
