"""One of a result's figures at a time, with a chooser, a large view and an export."""

from collections.abc import Mapping
from pathlib import Path

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import QDialog, QSizePolicy, QVBoxLayout

from napari_cellfate.common.runner import Runner
from napari_cellfate.figures.catalogue import Drawing, Panel
from napari_cellfate.figures.export import DATA_SUFFIX, FigureSettings, write_figure
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    Column,
    create_button,
    create_row,
    set_tooltip,
)
from napari_cellfate.gui.widgets.canvas import ENLARGED_SIZE, Canvas
from napari_cellfate.gui.widgets.export_dialog import ExportDialog, Writer
from napari_cellfate.gui.widgets.saving import FIGURES
from napari_cellfate.gui.widgets.task_bar import TaskBar

DOCK_DPI, LARGE_DPI = 96, 130
MIN_HEIGHT, MAX_HEIGHT = 170, 360
SCROLL_BAR_WIDTH = 30
DOCK_FIGURE_SIZE = QSize(410, MAX_HEIGHT)
"""The largest figure in a dock of the default width."""
EXPORT_DESCRIPTION = (
    "Saves the figure in the light colours of a page, with editable text in PDF and SVG. "
    f"Its data are saved beside it, as NAME{DATA_SUFFIX}."
)


def get_dock_height(panel: Panel, width: int) -> int:
    return min(max(round(panel.aspect * width), MIN_HEIGHT), MAX_HEIGHT)


class FigureView(Column):
    """With `is_large`, the figure fills a window; otherwise its height follows its contents."""

    def __init__(self, session: Session, task: TaskBar, *, is_large: bool = False) -> None:
        super().__init__(spacing=2)
        self._session, self._task, self._is_large = session, task, is_large
        self.panels: dict[str, Panel] = {}
        self._fitted_width = 0
        self.chooser = Chooser("The figure to show")
        self.canvas = Canvas(session, MIN_HEIGHT, LARGE_DPI if is_large else DOCK_DPI)
        self.back = create_button("◂ Back", "Return to the first figure", self._show_first)
        self.enlarge = create_button("Enlarge", "Open a large view", self.open_large_view)
        self.export = create_button("Export…", EXPORT_DESCRIPTION, self.open_export_dialog)
        for button in (self.back, self.enlarge, self.export):
            button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.add(create_row(self.back, self.chooser, self.enlarge, self.export), self.canvas)
        if is_large:
            self.enlarge.hide()
            self.layout().setStretchFactor(self.canvas, 1)
        self.canvas.opens_large_view = False
        self.canvas.double_clicked.connect(self.enlarge.click if not is_large else lambda: None)
        self.canvas.link_clicked.connect(self.chooser.setCurrentText)
        self.chooser.currentTextChanged.connect(self._show_panel)

    @property
    def panel(self) -> Panel | None:
        return self.panels.get(self.chooser.currentText())

    def show_panels(self, panels: Mapping[str, Panel], title: str | None = None) -> None:
        """Offer `panels`, and show the one called `title`, or else the first."""
        self.panels = dict(panels)
        self.chooser.set_options(panels, title or next(iter(panels), None))
        self.setVisible(bool(panels))
        self._show_panel()

    def replace_drawing(self, title: str, drawing: Drawing) -> None:
        """Replace the figure `title`. A plain `drawing` keeps that figure's data and shape."""
        if (old := self.panels.get(title)) is not None:
            kept = Panel(drawing, old.data, old.find_link, old.aspect)
            self.panels[title] = drawing if isinstance(drawing, Panel) else kept
            if title == self.chooser.currentText():
                self._show_panel()

    def open_large_view(self) -> FigureView:
        window, view = QDialog(self), FigureView(self._session, self._task, is_large=True)
        window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        window.setWindowTitle("Cell Fate")
        window.setSizeGripEnabled(True)
        QVBoxLayout(window).addWidget(view)
        view.show_panels(self.panels, self.chooser.currentText())
        view.canvas.link_clicked.connect(self._forward_link)
        window.resize(ENLARGED_SIZE)
        window.show()
        return view

    def open_export_dialog(self) -> None:
        if (panel := self.panel) is None:
            return
        inputs = self._session.analysis.inputs

        def create_writer(settings: FigureSettings) -> Writer:
            def write_panel(path: Path, overwrite: bool, _: Runner) -> None:
                write_figure(panel, path, settings, overwrite, inputs=inputs)

            return write_panel

        ExportDialog(
            self._task, "figure", EXPORT_DESCRIPTION, FIGURES, FigureSettings(), create_writer
        ).open()

    def resizeEvent(self, event: QResizeEvent) -> None:
        # A scroll bar narrows the dock. If the height followed, the bar could toggle without end.
        if abs(self.width() - self._fitted_width) > SCROLL_BAR_WIDTH:
            self._update_height()

    def _forward_link(self, title: str) -> None:
        """Pass on a click in the large view that opens something other than a figure."""
        if title not in self.panels:
            self.canvas.link_clicked.emit(title)

    def _show_first(self) -> None:
        self.chooser.setCurrentIndex(0)

    def _show_panel(self) -> None:
        panel, first = self.panel, next(iter(self.panels.values()), None)
        self.canvas.draw(panel)
        self.back.setVisible(bool(first and first.find_link and panel is not first))
        has_links = bool(panel and panel.find_link)
        self.canvas.setCursor(
            Qt.CursorShape.PointingHandCursor if has_links else Qt.CursorShape.ArrowCursor
        )
        set_tooltip(self.canvas, "Click a row to open its figure" * has_links)
        self._update_height()

    def _update_height(self) -> None:
        self._fitted_width = self.width()
        if not self._is_large and (panel := self.panel) is not None:
            self.canvas.setFixedHeight(get_dock_height(panel, self.width()))
