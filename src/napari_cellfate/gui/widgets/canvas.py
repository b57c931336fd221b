"""A Matplotlib figure in napari's theme, drawn off the GUI thread."""

from functools import partial

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QDialog, QSizePolicy, QVBoxLayout, QWidget

from napari_cellfate.common.runner import Runner
from napari_cellfate.figures.catalogue import Drawing, Panel
from napari_cellfate.figures.export import apply_style, draw_figure
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.theme import Theme
from napari_cellfate.gui.widgets.basic import set_tooltip

DOTS_PER_INCH = 84
ENLARGED_SIZE = QSize(900, 620)


class Canvas(QWidget):
    """Shows a `Drawing`, which runs on another thread and so must not touch Qt."""

    clicked = Signal(object, float, float)
    """The Matplotlib axes under a click, and its x and y in their data."""
    link_clicked = Signal(str)
    """The title of the figure that a `Panel` links to the clicked point."""
    double_clicked = Signal()

    def __init__(self, session: Session, height: int = 260, dpi: int = DOTS_PER_INCH) -> None:
        super().__init__()
        self._dpi, self.opens_large_view = dpi, True
        self._session, self._render_job = session, LatestJob(session.jobs, self)
        self._drawing: Drawing | None = None
        self._requested_size: object = None
        self._image, self._message = QImage(), ""
        self.figure: Figure | None = None
        """The figure that was last rendered."""
        self.setMinimumHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        set_tooltip(self, "Double-click to enlarge")
        session.theme_changed.connect(self._invalidate_image)

    def draw(self, drawing: Drawing | None) -> None:
        self._drawing = drawing
        if drawing is None:
            self._render_job.cancel()
            self._clear_image("")
        self._invalidate_image()

    def _invalidate_image(self) -> None:
        self._requested_size = None
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        # Drawing starts here, so a hidden figure is never rendered.
        size = self.width(), self.height(), self.devicePixelRatioF()
        if self._drawing is not None and size != self._requested_size:
            self._requested_size = size
            work = partial(_render_pixels, self._drawing, self._session.theme, self._dpi, *size)
            self._render_job.run(work, self._show_image, self._clear_image)
        painter = QPainter(self)
        painter.drawImage(self.rect(), self._image)
        flags = Qt.AlignmentFlag.AlignCenter.value | Qt.TextFlag.TextWordWrap.value
        painter.drawText(self.rect(), flags, self._message)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.figure is None:
            return
        fraction = event.position().x() / self.width(), 1 - event.position().y() / self.height()
        point = self.figure.transFigure.transform(fraction)
        if isinstance(self._drawing, Panel) and self._drawing.find_link and self.figure.axes:
            # A row's label lies outside the axes, and is a link too.
            axes = self.figure.axes[0]
            x, y = map(float, axes.transData.inverted().transform(point))
            if title := self._drawing.find_link(axes, x, y):
                self.link_clicked.emit(title)
                return
        for axes in self.figure.axes:
            if axes.bbox.contains(*point):
                self.clicked.emit(axes, *map(float, axes.transData.inverted().transform(point)))
                return

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.double_clicked.emit()
        if self._drawing is None or not self.opens_large_view:
            return
        window, larger = QDialog(self), Canvas(self._session)
        window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        window.setWindowTitle("Cell Fate")
        QVBoxLayout(window).addWidget(larger)
        larger.opens_large_view = False
        larger.draw(self._drawing)
        larger.clicked.connect(self.clicked)
        window.resize(ENLARGED_SIZE)
        window.show()

    def _show_image(self, rendered: tuple[Figure, np.ndarray]) -> None:
        self.figure, pixels = rendered
        height, width, _ = pixels.shape
        self._image = QImage(pixels.data, width, height, QImage.Format.Format_RGBA8888).copy()
        self._message = ""
        self.update()

    def _clear_image(self, message: str) -> None:
        self.figure, self._image, self._message = None, QImage(), message
        self.update()


def _render_pixels(
    drawing: Drawing, theme: Theme, dpi: int, width: int, height: int, ratio: float, runner: Runner
) -> tuple[Figure, np.ndarray]:
    with apply_style(theme.text, theme.background):
        runner.check()
        inches = width / dpi, height / dpi
        figure = Figure(inches, dpi * ratio)
        canvas = FigureCanvasAgg(figure)
        draw_figure(figure, drawing, theme.text, theme.background)
        runner.check()
        canvas.draw()
        return figure, np.array(canvas.buffer_rgba())
