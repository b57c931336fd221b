"""The object that all the docks of one viewer share."""

from typing import Any

from napari.utils.notifications import show_error
from qtpy.QtCore import QEvent, QObject

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.layers.controller import Overlay
from napari_cellfate.gui.recovery import keep_unsaved
from napari_cellfate.gui.state import ViewerState


class Session(ViewerState):
    """The viewer's state together with the overlay that draws it. Ends with the window."""

    @classmethod
    def from_viewer(cls, viewer: Any) -> Session:
        """Return the session of `viewer`, and create it on the first call."""
        # Docks get the viewer inside a proxy, which makes each access ten times slower.
        viewer = getattr(viewer, "__wrapped__", viewer)
        window = viewer.window.main_menu.parentWidget()
        sessions = (child for child in window.children() if isinstance(child, cls))
        return next(sessions, None) or cls(viewer, window)

    def __init__(self, viewer: Any, window: QObject) -> None:
        super().__init__(viewer, window)
        self.overlay = Overlay(self)
        window.installEventFilter(self)

    def show_frame(self, frame: int) -> None:
        self.overlay.viewport.show_frame(frame)

    def show_detection(self, row: int) -> None:
        """Select the cell of the current movie's detection `row`, and centre the view on it."""
        assert self.recorded is not None
        self.overlay.viewport.centre_detection(row)
        self.select([self.recorded.cell[row]])

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close:
            return False
        # The window handles the event first, because the user may decline to close it.
        window.event(event)
        if event.isAccepted():
            window.removeEventFilter(self)
            window.hide()
            self.overlay.close()
            self.jobs.close()
            try:
                keep_unsaved(self.analysis, self.saved)
            except CellfateError as error:
                show_error(f"The unsaved corrections could not be kept. {error}")
        return True
