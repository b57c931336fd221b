"""Zoomable plots of one level of the type hierarchy: its tree, its matrix and its graph."""

from typing import Any, override

import numpy as np
import pandas as pd
import pyqtgraph as pg
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QGraphicsRectItem

from napari_cellfate.circuits.blocks.grouping import Grouping
from napari_cellfate.common import palette
from napari_cellfate.common.number_format import format_number
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import set_tooltip
from napari_cellfate.gui.widgets.plot import Plot

MIN_HEIGHT, LABEL_PIXELS, MAX_LABEL_LENGTH = 340, 13, 16
MAX_SUPPORT_LABELS, MAX_NODE_LABELS = 12, 60
ZOOM_TIP = "Ctrl and the wheel zoom, dragging pans, and a double click shows everything."


class NameAxis(pg.AxisItem):
    """An axis that names the positions 0, 1, …, as many of them as fit at the current zoom."""

    def __init__(self, orientation: str) -> None:
        super().__init__(orientation)
        self.names: list[str] = []

    def set_names(self, names: list[str]) -> None:
        self.names = [name[:MAX_LABEL_LENGTH] for name in names]
        length = 14 + 6 * max(map(len, self.names), default=0) + 14 * self.label.isVisible()
        (self.setWidth if self.orientation == "left" else self.setHeight)(length)
        self.picture = None
        self.update()

    def list_labels(self) -> list[tuple[float, str]]:
        """Return the pixel offset along the axis, and the text, of each visible label."""
        (low, high), is_left = sorted(self.range), self.orientation == "left"
        length = self.geometry().height() if is_left else self.geometry().width()
        step = max(1, int(np.ceil((high - low) * LABEL_PIXELS / max(length, 1))))
        indices = (i for i in range(0, len(self.names), step) if low <= i <= high)
        return [((i - low) / (high - low) * length, self.names[i]) for i in indices]

    @override
    def paint(self, painter: Any, *_: Any) -> None:
        # pyqtgraph cannot rotate tick labels, and it drops horizontal ones that overlap.
        painter.setPen(self.textPen())
        painter.setFont(self.style["tickFont"])
        is_left, size = self.orientation == "left", self.geometry().size()
        if is_left:
            painter.translate(size.width(), 0)
        else:
            painter.rotate(-90)
        alignment = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        for offset, name in self.list_labels():
            painter.drawText(QRectF(-203, offset - 10, 200, 20), alignment, name)


class TypePlot(Plot):
    """A plot in which a click picks a group, and the pointer's position is described."""

    picked = Signal(int)
    described = Signal(str)

    def __init__(self, session: Session, tip: str, named_sides: tuple[str, ...] = ()) -> None:
        super().__init__(session)
        self.grouping: Grouping | None = None
        font = self.getAxis("left").style["tickFont"]
        self.setAxisItems({side: NameAxis(side) for side in named_sides})
        for side in ("left", "bottom"):
            self.showAxis(side, side in named_sides)
            self.getAxis(side).setTickFont(font)
            self.getAxis(side).label.setFont(font)
        self.apply_theme()
        self.setMinimumHeight(MIN_HEIGHT)
        self.setMouseEnabled(True, True)
        self.invertY(True)
        set_tooltip(self, f"{tip} {ZOOM_TIP}")
        self.scene().sigMouseClicked.connect(self._on_click)
        self.scene().sigMouseMoved.connect(self._on_move)

    def find_group(self, x: float, y: float) -> tuple[int, str]:
        """Return the group at the point (`x`, `y`), or -1, and a description of that point."""
        raise NotImplementedError

    def add_label(self, text: str, x: float, y: float, anchor: tuple[float, float]) -> None:
        label = pg.TextItem(text, self.session.theme.text, anchor=anchor)
        label.setFont(self.getAxis("left").style["tickFont"])
        label.setPos(x, y)
        self.addItem(label, ignoreBounds=True)

    def wheelEvent(self, event: QWheelEvent) -> None:
        # Without the modifier, the wheel scrolls the dock.
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            super().wheelEvent(event)
        else:
            event.ignore()

    def _find_at(self, position: QPointF) -> tuple[int, str]:
        point = self.getViewBox().mapSceneToView(position)
        return (-1, "") if self.grouping is None else self.find_group(point.x(), point.y())

    def _on_click(self, event: Any) -> None:
        if event.double():
            self.autoRange()
        elif (group := self._find_at(event.scenePos())[0]) >= 0:
            self.picked.emit(group)

    def _on_move(self, position: QPointF) -> None:
        self.described.emit(self._find_at(position)[1])


class TreePlot(TypePlot):
    def __init__(self, session: Session) -> None:
        tip = "The numbers are each node's bootstrap support. Click a branch to select its group."
        super().__init__(session, tip, ("left",))

    def show_grouping(self, grouping: Grouping) -> None:
        result, is_new = (
            grouping.result,
            self.grouping is None or self.grouping.result is not grouping.result,
        )
        self.grouping = grouping
        self.clear()
        branches, groups = grouping.compute_branches()
        colours = np.array([palette.get_category_colour(group) for group in groups])
        for colour in np.unique(colours):
            points = branches[colours == colour].reshape(-1, 2)
            connect = np.arange(len(points)) % 3 < 2
            self.addItem(
                pg.PlotCurveItem(*points.T, connect=connect, pen=pg.mkPen(colour, width=2))
            )
        positions, heights, _ = grouping.compute_dendrogram()
        for row in result.tables["hierarchy"].tail(MAX_SUPPORT_LABELS)[:-1].itertuples():
            self.add_label(
                f"{row.support:.2f}", heights[row.node - 1], positions[row.node - 1], (0, 0.85)
            )
        pen = pg.mkPen(self.session.theme.text, style=Qt.PenStyle.DotLine)
        self.addItem(
            pg.InfiniteLine(grouping.compute_height(grouping.count - 0.5), pen=pen),
            ignoreBounds=True,
        )
        names = Grouping(result, result.summary["types"]).names
        self.getAxis("left").set_names([names[index] for index in grouping.type_order])
        if is_new:
            self.autoRange()

    @override
    def find_group(self, x: float, y: float) -> tuple[int, str]:
        grouping = self.grouping
        if grouping is None or not 0 <= round(y) < len(grouping.type_order):
            return -1, ""
        group = int(grouping.group_of_type[grouping.type_order[round(y)]])
        return group, _describe_group(grouping, group)


class MatrixPlot(TypePlot):
    def __init__(self, session: Session) -> None:
        tip = "Brighter is more links per pair of cells. Click a row to select its group."
        super().__init__(session, tip, ("left", "bottom"))
        self.matrix = np.zeros((0, 0))
        self.image, self._marker = pg.ImageItem(axisOrder="row-major"), QGraphicsRectItem()
        self.image.setColorMap(pg.colormap.get(palette.SEQUENTIAL))
        self._marker.setPen(pg.mkPen(palette.SELECTED, width=2))
        self.addItem(self.image)
        self.addItem(self._marker, ignoreBounds=True)
        self.set_axis_label("left", "From")
        self.set_axis_label("bottom", "To")

    def show_grouping(self, grouping: Grouping, matrix: np.ndarray) -> None:
        self.grouping, self.matrix = grouping, matrix
        top = np.quantile(matrix[matrix > 0], 0.99) if matrix.any() else 1
        self.image.setImage(np.sqrt(matrix), levels=(0, top**0.5))
        self.image.setRect(-0.5, -0.5, grouping.count, grouping.count)
        for side in ("left", "bottom"):
            self.getAxis(side).set_names([grouping.names[group] for group in grouping.order])
        self.mark_group(-1)
        self.autoRange(padding=0)

    def mark_group(self, group: int) -> None:
        """Outline the row of `group`; -1 removes the outline."""
        self._marker.setVisible(group >= 0)
        if self.grouping is not None and 0 <= group < self.grouping.count:
            self._marker.setRect(
                -0.5, np.argsort(self.grouping.order)[group] - 0.5, self.grouping.count, 1
            )

    @override
    def find_group(self, x: float, y: float) -> tuple[int, str]:
        grouping, row, column = self.grouping, round(y), round(x)
        if grouping is None or not (0 <= row < grouping.count and 0 <= column < grouping.count):
            return -1, ""
        source, target = (grouping.names[grouping.order[index]] for index in (row, column))
        links = format_number(self.matrix[row, column])
        return int(grouping.order[row]), f"From {source} to {target}: {links} links per pair."


class GraphPlot(TypePlot):
    def __init__(self, session: Session) -> None:
        super().__init__(
            session, "Lines join each group to its main partners. Click a group to select it."
        )
        self.points = np.empty((0, 2))

    def show_grouping(self, grouping: Grouping, nodes: pd.DataFrame, edges: pd.DataFrame) -> None:
        self.grouping, self.points = grouping, nodes[["x", "y"]].to_numpy()
        self.clear()
        start, end = (self.points[edges[column]] @ [1, 1j] for column in ("source", "target"))
        tip = start + 0.75 * (end - start)
        barb = 0.04 * grouping.is_directed * (start - end) / (np.abs(start - end) + 1e-9)
        arrows = np.column_stack(
            (start, end, tip, tip + barb * (1 + 0.4j), tip, tip + barb * (1 - 0.4j))
        )
        widths = np.ceil(3 * edges["fraction"] / edges["fraction"].max()).to_numpy()
        for width in np.unique(widths):
            line, pen = arrows[widths == width].ravel(), pg.mkPen(palette.MISSING, width=width)
            self.addItem(
                pg.PlotCurveItem(line.real, line.imag, connect="pairs", pen=pen, antialias=True)
            )
        sizes = grouping.sizes[: len(nodes)]
        brushes = [pg.mkBrush(palette.get_category_colour(group)) for group in nodes["group"]]
        self.addItem(
            pg.ScatterPlotItem(
                pos=self.points, size=7 + 18 * np.sqrt(sizes / sizes.max()), brush=brushes, pen=None
            )
        )
        for name, point in zip(grouping.names[:MAX_NODE_LABELS], self.points, strict=False):
            self.add_label(
                name.partition(" (")[0][:MAX_LABEL_LENGTH], point[0], point[1], (0.5, -0.1)
            )
        self.autoRange(padding=0.12)

    @override
    def find_group(self, x: float, y: float) -> tuple[int, str]:
        pixels = np.hypot(*((self.points - (x, y)) / self.getViewBox().viewPixelSize()).T)
        if self.grouping is None or pixels.min() > LABEL_PIXELS:
            return -1, ""
        return int(pixels.argmin()), _describe_group(self.grouping, int(pixels.argmin()))


def _describe_group(grouping: Grouping, group: int) -> str:
    type_count = int((grouping.group_of_type == group).sum())
    types = f" in {type_count} types" * (type_count > 1)
    return f"{grouping.names[group]}: {grouping.sizes[group]:,} cells{types}."
