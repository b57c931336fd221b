"""The Tracking dock."""

from typing import Any

from napari_cellfate.gui.docks.tracking.editing import EditPanel
from napari_cellfate.gui.docks.tracking.regions import RegionPanel
from napari_cellfate.gui.widgets.dock import NO_MOVIE, Dock

LINK_HINT = "For masks without tracks, press Link masks in the Data dock."


class TrackingDock(Dock):
    """Mends the tracks, and turns layers into regions."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.editing = EditPanel(self.session, self.task)
        self.regions = RegionPanel(self.session, self.task)
        self.add(self.editing, self.regions)
        self.session.layers_changed.connect(self._refresh_layers)
        self.refresh()

    def refresh(self) -> None:
        self.set_empty("" if self.session.entry else f"{NO_MOVIE} {LINK_HINT}")
        self.editing.refresh()
        self._refresh_layers()

    def _refresh_layers(self, _: object = None) -> None:
        self.regions.refresh()
