"""The slider through the type hierarchy, with the plots of the level that it selects."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QDialog, QSlider, QTabBar, QVBoxLayout

from napari_cellfate.circuits.blocks.grouping import Grouping
from napari_cellfate.circuits.blocks.result import BlocksResult
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.docks.cell_types.type_plots import GraphPlot, MatrixPlot, TreePlot
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    Column,
    Text,
    create_button,
    create_row,
    set_tooltip,
)

ALL_RELATIONS = "all relations"
HINT = "Point at the plot for details, and click to select."
WINDOW_SIZE = (900, 820)


class TypeExplorer(Column):
    grouping_changed = Signal()
    picked = Signal(int)
    """The group that the user clicked."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.grouping: Grouping | None = None
        self._job = LatestJob(session.jobs, self)
        self.slider, self.level, self.hint = QSlider(Qt.Orientation.Horizontal), Text(), Text(HINT)
        set_tooltip(
            self.slider, "Merge the types into fewer groups, in the viewer and in the plots"
        )
        self.coarse = create_button(
            "Coarse", "Go to the recommended coarse level", self._select_coarse_level
        )
        self.enlarge = create_button(
            "Enlarge", "Open these plots in a large window", self._open_window
        )
        self.relation, self.tabs = Chooser("The relation to plot"), QTabBar()
        self.matrix, self.tree, self.graph = (
            MatrixPlot(session),
            TreePlot(session),
            GraphPlot(session),
        )
        self._plots = {"Matrix": self.matrix, "Tree": self.tree, "Graph": self.graph}
        self.tabs.setDrawBase(False)
        for title, plot in self._plots.items():
            self.tabs.addTab(title)
            plot.picked.connect(self.picked)
            plot.described.connect(self._show_hint)
        self.panel = Column(
            self.level,
            create_row(self.slider, self.coarse),
            create_row(self.tabs, self.enlarge),
            self.relation,
        )
        for plot in self._plots.values():
            self.panel.layout().addWidget(plot, 1)
        self.panel.add(self.hint)
        self.add(self.panel)
        self.dialog = QDialog(self)
        self.dialog.setWindowTitle("Cell types")
        self.dialog.setLayout(QVBoxLayout())
        self.dialog.finished.connect(self._restore_panel)
        self.slider.valueChanged.connect(self._set_level)
        for signal in (self.tabs.currentChanged, self.relation.activated, session.theme_changed):
            signal.connect(self._update_plot)

    def show_result(self, result: BlocksResult | None) -> None:
        """Start at the finest level of `result`. The plots need at least two types."""
        self._job.cancel()
        self.grouping = None if result is None else Grouping(result, result.summary["types"])
        has_tree = result is not None and result.tree is not None and len(result.tree) > 0
        self.setVisible(has_tree)
        if result is None or not has_tree:
            self.dialog.close()
            return
        self.slider.blockSignals(True)
        self.slider.setRange(1, result.summary["types"])
        self.slider.setValue(result.summary["types"])
        self.slider.blockSignals(False)
        names = [relation["name"] for relation in result.summary["relations"]]
        self.relation.set_options([ALL_RELATIONS, *names])
        self.relation.setVisible(len(names) > 1)
        self._update_plot()

    def _select_coarse_level(self) -> None:
        if self.grouping is not None:
            self.slider.setValue(self.grouping.result.summary["coarse_types"])

    def _set_level(self, count: int) -> None:
        if self.grouping is not None:
            self.grouping = Grouping(self.grouping.result, count)
            self._update_plot()
            self.grouping_changed.emit()

    def _update_plot(self) -> None:
        if (grouping := self.grouping) is None or grouping.result.tree is None:
            return
        summary, current = (
            grouping.result.summary,
            list(self._plots.values())[self.tabs.currentIndex()],
        )
        groups = f" in {grouping.count:,} groups" * (grouping.count < summary["types"])
        self.level.setText(
            f"{summary['types']:,} types{groups}; the coarse level has {summary['coarse_types']:,}."
        )
        for plot in self._plots.values():
            plot.setVisible(plot is current)
        relation = self.relation.currentText() if self.relation.currentIndex() else None

        def compute_data(_: Runner) -> tuple[Any, ...]:
            if isinstance(current, MatrixPlot):
                return (grouping.compute_matrix(relation),)
            return grouping.compute_graph(relation) if isinstance(current, GraphPlot) else ()

        show = partial(current.show_grouping, grouping)
        self._job.run(compute_data, lambda data: show(*data))

    def _show_hint(self, text: str) -> None:
        self.hint.setText(text or HINT)

    def _open_window(self) -> None:
        self.enlarge.hide()
        self.dialog.layout().addWidget(self.panel)
        self.dialog.resize(*WINDOW_SIZE)
        self.dialog.show()

    def _restore_panel(self) -> None:
        self.add(self.panel)
        self.enlarge.show()
