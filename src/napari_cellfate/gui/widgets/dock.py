"""The base class of the docks, with the session, a task bar and the default position."""

from typing import Any, ClassVar, override

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QDockWidget, QFrame, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from napari_cellfate.gui.loading import DOCK_SIZE, PLUGIN, DockLoader
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import SPACING, Column, Text, call_later
from napari_cellfate.gui.widgets.task_bar import TaskBar

NO_MOVIE = (
    "No movie is open. Drop tracks, with any image and masks, on the viewer; "
    "or try File > Open Sample > Cell Fate."
)


def open_dock(viewer: Any, name: str) -> Any:
    """Open and raise the dock called `name` in napari.yaml, and return its widget."""
    frame, dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)
    if isinstance(dock, DockLoader):
        dock = dock.load_dock()
    dock.move_to_default_area()
    frame.show()
    frame.raise_()
    return dock


class Dock(QWidget):
    """A subclass takes `napari_viewer`, adds its widgets, and ends by calling `refresh`."""

    at_bottom: ClassVar[bool] = False
    """Whether the dock is below the image, where it fills its area and does not scroll."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.session = Session.from_viewer(napari_viewer)
        self.task = TaskBar(self.session)
        self.hint, self.body = Text(), Column()
        self._positioned = False
        page = Column(self.hint, self.body)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(SPACING, 2, 2, 2)
        if self.at_bottom:
            layout.addWidget(page, 1)
        else:
            page.layout().setContentsMargins(0, 0, SPACING, 0)
            page.layout().addStretch(1)
            self.scroller = QScrollArea()
            self.scroller.setWidgetResizable(True)
            self.scroller.setFrameShape(QFrame.Shape.NoFrame)
            self.scroller.setWidget(page)
            layout.addWidget(self.scroller, 1)
        # Outside the scrolled part, so that Cancel and any error are always visible.
        layout.addWidget(self.task)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.session.analysis_changed.connect(self.refresh)

    def add(self, *widgets: QWidget) -> None:
        self.body.add(*widgets)

    def refresh(self) -> None:
        """Update the widgets from the session. Called on every change of the analysis."""

    def set_empty(self, next_step: str) -> None:
        """Replace the dock's widgets by the hint `next_step`; an empty hint shows them again."""
        self.hint.setText(next_step)
        self.body.setVisible(not next_step)

    def reveal(self, widget: QWidget) -> None:
        """Scroll `widget` to the top, after the pending layout update."""

        def scroll_to_widget() -> None:
            top = widget.mapTo(self.scroller.widget(), widget.rect().topLeft()).y()
            self.scroller.verticalScrollBar().setValue(top)

        call_later(self, scroll_to_widget, 30)

    def move_to_default_area(self) -> None:
        """Move the dock to its area, once, as a tab beside the plugin's other docks there."""
        frame, window = self.parentWidget(), self.session.parent()
        if self._positioned or not isinstance(frame, QDockWidget):
            return
        self._positioned = True
        # Five tabs are too narrow for the plugin's name in each.
        frame.setWindowTitle(frame.windowTitle().split(" (")[0])
        if self.at_bottom:
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            window.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, frame)
            window.resizeDocks([frame], [DOCK_SIZE.height()], Qt.Orientation.Vertical)
            return
        others = [dock.parentWidget() for dock in window.findChildren(Dock) if dock is not self]
        same_area = [o for o in others if window.dockWidgetArea(o) == window.dockWidgetArea(frame)]
        if same_area:
            window.tabifyDockWidget(same_area[-1], frame)
        else:
            window.resizeDocks([frame], [DOCK_SIZE.width()], Qt.Orientation.Horizontal)
        frame.show()
        frame.raise_()

    def sizeHint(self) -> QSize:
        return DOCK_SIZE

    @override
    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange:
            if self.parentWidget() is None:
                # napari only unparents a closed dock. Deleting it ends its jobs and signals.
                self.task.cancel()
                self.deleteLater()
            else:
                call_later(self, self.move_to_default_area)
        return bool(super().event(event))
