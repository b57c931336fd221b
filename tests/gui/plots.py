"""Mouse input for a pyqtgraph plot, at positions in data coordinates."""

from qtpy.QtCore import QPointF, Qt
from qtpy.QtTest import QTest

LEFT = Qt.MouseButton.LeftButton


def map_to_widget(plot, x, y):
    return plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(x, y)))


def click_plot(plot, x, y, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mouseClick(plot.viewport(), LEFT, modifier, map_to_widget(plot, x, y))


def drag_plot(plot, start, end, y):
    """Drag from x `start` to x `end`, and return a function that releases the button."""
    QTest.mouseMove(plot.viewport(), map_to_widget(plot, start, y))
    QTest.qWait(20)
    QTest.mousePress(plot.viewport(), LEFT, pos=map_to_widget(plot, start, y))
    for x in ((start + end) / 2, end):
        QTest.qWait(20)  # pyqtgraph drops moves that follow each other at once
        QTest.mouseMove(plot.viewport(), map_to_widget(plot, x, y))
    return lambda: QTest.mouseRelease(plot.viewport(), LEFT, pos=map_to_widget(plot, end, y))
