"""Undo and Redo, for the one history that all docks share."""

from qtpy.QtWidgets import QPushButton

from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import set_tooltip


class HistoryButton(QPushButton):
    """An Undo button, or with `redo` a Redo button, whose tooltip names the step."""

    def __init__(self, session: Session, *, redo: bool = False) -> None:
        super().__init__("Redo" if redo else "Undo")
        self._session, self._redo = session, redo
        self.clicked.connect(session.redo if redo else session.undo)
        session.analysis_changed.connect(self._refresh_state)
        self._refresh_state()

    def _refresh_state(self) -> None:
        step = self._session.history.get_title(redo=self._redo)
        self.setEnabled(bool(step))
        set_tooltip(self, f"{self.text()}: {step or 'nothing'}")
