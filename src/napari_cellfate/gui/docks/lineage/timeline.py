"""A plot against time, with a cursor that is napari's time slider."""

from qtpy.QtCore import Qt

from napari_cellfate.gui.docks.lineage.layout import TreeLayout
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.plot import Plot


class Timeline(Plot):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tree: TreeLayout | None = None
        self.time_cursor = self.add_line(90, movable=True)
        self.time_cursor.setCursor(Qt.CursorShape.SizeHorCursor)
        self.time_cursor.sigDragged.connect(self._move_slider)
        self.time_cursor.sigPositionChangeFinished.connect(self._update_cursor)
        session.frame_changed.connect(self._update_cursor)

    def show_layout(self, tree: TreeLayout | None) -> None:
        self.tree = tree
        if tree is not None:
            self.set_axis_label("bottom", tree.movie.calibration.format_unit("Time ({time})"))
            self.time_cursor.setBounds((tree.times[0], tree.times[-1]))
            self.setXRange(tree.times[0], tree.times[-1] + tree.movie.calibration.frame_step, 0.02)
            self._update_cursor()

    def _update_cursor(self) -> None:
        if self.tree is not None and not self.time_cursor.moving:
            self.time_cursor.setValue(self.tree.get_time(self.session.frame))

    def _move_slider(self) -> None:
        if self.tree is not None:
            self.session.show_frame(self.tree.find_frame(self.time_cursor.value()))
