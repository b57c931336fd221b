"""The block model's page."""

from collections import deque
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.grouping import Grouping
from napari_cellfate.circuits.blocks.result import BlocksResult, sort_cells
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.contacts import with_types
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.figures import blocks as plots
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.docks.cell_types.explorer import TypeExplorer
from napari_cellfate.gui.docks.cell_types.page import Page
from napari_cellfate.gui.docks.cell_types.view import CircuitView
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    Column,
    Rows,
    Text,
    create_button,
    create_heading,
    set_tooltip,
)
from napari_cellfate.gui.widgets.canvas import Canvas
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.legend import Legend
from napari_cellfate.gui.widgets.task_bar import TaskBar

TYPE, CERTAINTY, KNOWN, TOGETHER = "type", "certainty", "known type", "co-assignment"
COLOUR_TIP = (
    "The consensus type; how often a cell is typed with the others of its type; the known type; or "
    "the probability of having the same type as the selected cell"
)
SELECT_TIP = (
    "Select a type's cells and show their links; or click a cell, a figure or a table's row"
)
PARTNER_TIP = "The figure 'Links and distance' shows the links from the selected type to this one"
HAZARD_TIP = (
    "Give the movie the measurement 'type' in the frames after the contact graph's last, so that "
    "'type' and 'neighbours:type' become hazard features"
)
NONE = "none"
TRACE_MILLISECONDS = 500
MAX_SIDE_LEVELS = 6


class BlocksPage(Page):
    title = "Discrete types"
    kind = BlocksResult.kind

    def __init__(self, session: Session, task: TaskBar, view: CircuitView) -> None:
        super().__init__(session, task, view)
        self.form = SettingsForm(
            BlockSettings,
            choices=["depth", "traits", "known", "side"],
            blanks={"depth": NONE, "known": NONE, "side": NONE, "types": "no limit"},
        )
        tip = "Fit the distance-dependent block model"
        self.find = create_button(
            "Find types", tip, partial(task.run_or_show_error, self._start_fit)
        )
        self.trace, self._traces = Canvas(session, 200), deque[pd.DataFrame](maxlen=1)
        self._timer, self._colouring = QTimer(self), LatestJob(session.jobs, self)
        self.colour, self.chosen, self.partner = map(Chooser, (COLOUR_TIP, SELECT_TIP, PARTNER_TIP))
        self._rows = Rows(
            {
                "Colour cells by": self.colour,
                "Selected type": self.chosen,
                "Its links to type": self.partner,
            }
        )
        self.about, self.explorer = Text(), TypeExplorer(session)
        self.isolate = QCheckBox("Show only the selected cells' types")
        set_tooltip(self.isolate, "Hide the other cells or, in a movie, draw them grey")
        self.to_hazard = create_button(
            "Use the types as hazard features", HAZARD_TIP, self._add_types_to_movie
        )
        self._explore = Column(
            create_heading("Explore the types"),
            self.explorer,
            self._rows,
            self.isolate,
            Legend(view),
            self.about,
            self.to_hazard,
        )
        self.add(self.form, self.find, self.trace, self.results, self._explore)
        self.trace.hide()
        self._shown: BlocksResult | None = None
        self._colours: Colouring | None = None
        self._timer.timeout.connect(self._show_trace)
        task.busy_changed.connect(self._hide_trace)
        self.colour.activated.connect(self._update_colours)
        self.chosen.activated.connect(lambda index: self._select_group(index - 1))
        self.isolate.toggled.connect(self._update_colours)
        self.explorer.picked.connect(self._select_group)
        self.explorer.grouping_changed.connect(self._show_grouping)
        self.partner.activated.connect(self._show_partner)
        self.results.canvas.clicked.connect(self._on_figure)
        self.results.table.chosen.connect(self._on_table)

    def show_circuit(self, circuit: Circuit) -> None:
        cells = circuit.cells.drop(columns="id")
        numeric = cells.drop(columns=[circuit.truth] if circuit.truth else []).select_dtypes(
            "number"
        )
        others = cells.columns.drop(circuit.axes)
        for name, columns in (
            ("depth", numeric.columns),
            ("traits", numeric.columns.drop(circuit.axes)),
            ("known", others),
            (
                "side",
                [column for column in others if 2 <= cells[column].nunique() <= MAX_SIDE_LEVELS],
            ),
        ):
            self.form.set_choices(name, columns)
            self.form.show_field(
                name, len(columns) > 0 and (circuit.copresence is None or name == "known")
            )
        for name in ("arbours", "propensities", "weights", "geometry", "layout", "sampler"):
            self.form.show_field(name, circuit.copresence is None)
        self.form.show_field("synapse_weight", circuit.synapses is not None)

    def show_result(self) -> None:
        result, before = self.result, self._shown
        self._shown = result
        self._explore.setVisible(result is not None)
        if result is not before:
            self.explorer.show_result(result)
            self.view.set_features(None if result is None else _tabulate_features(result))
        if result is None:
            self._colouring.cancel()
            self.view.set_colouring(None)
            return
        if result is not before:
            self.form.value = result.settings
            known = [KNOWN] if "known_type" in result.tables["cells"] else []
            self.colour.set_options([TYPE, CERTAINTY, *known, TOGETHER])
            self.chosen.set_options([NONE, *self._grouping.names])
            has_curves = result.summary["distance_bins"] > 1 and result.summary["types"] > 0
            if has_curves:
                names = result.type_names[: result.tables["link_curves"]["source_type"].max()]
                self.partner.set_options(names, names[plots.find_most_linked_pair(result)[1] - 1])
            self._rows.show_row(self.partner, has_curves)
            self.to_hazard.setVisible(result.summary["last_frame"] is not None)
        if (
            result is not before
            or self.view.colouring is None
            or self.view.colouring is not self._colours
        ):
            self._update_colours()
        self.show_selection()

    def show_selection(self) -> None:
        if (result := self.result) is None:
            return
        selected = self.session.selection.circuit_cells
        types = np.unique(result.types[list(selected)])
        groups = np.unique(self._grouping.group_of_cell[list(selected)])
        group = int(groups[0]) if len(groups) == 1 else -1
        self.chosen.setCurrentIndex(group + 1)
        self.explorer.matrix.mark_group(group)
        number = int(types[0]) if len(types) == 1 else 0
        message = (
            f"{len(selected):,} cells are selected."
            if selected
            else "Click a cell to see its links."
        )
        if len(selected) == 1:
            cell = result.tables["cells"].iloc[selected[0]]
            message = f"Cell {cell['id']} is untyped."
            if number:
                name = result.type_names[number - 1]
                message = (
                    f"Cell {cell['id']} is of type {name}, with certainty {cell['certainty']:.0%}."
                )
        self.about.setText(message)
        marked = {
            plots.MATRIX: plots.draw_connectivity,
            plots.COASSIGNMENT: plots.draw_coassignment,
            plots.EXTENT: plots.draw_positions,
        }
        for title, figure in marked.items():
            self.results.redraw(title, partial(figure, result=result, selected=selected))
        if self.results.table_chooser.currentText() == "type_summary":
            self.results.table.mark(number - 1 if number else None)
        if number:
            self._draw_curve()
        if self.colour.currentText() == TOGETHER or self.isolate.isChecked():
            self._update_colours()

    @property
    def _grouping(self) -> Grouping:
        assert self.explorer.grouping is not None
        return self.explorer.grouping

    def _show_grouping(self) -> None:
        self.chosen.set_options([NONE, *self._grouping.names])
        self.colour.setCurrentText(TYPE)
        self._update_colours()
        self.show_selection()

    def _start_fit(self) -> None:
        self.run_fit("Find types", partial(fit_blocks, watch=self._traces.append), self.form.value)
        self._traces.clear()
        self._timer.start(TRACE_MILLISECONDS)

    def _show_trace(self) -> None:
        if self._traces:
            self.trace.draw(partial(plots.draw_trace, table=self._traces.pop()))
            self.trace.show()

    def _hide_trace(self) -> None:
        self._timer.stop()
        self.trace.hide()
        self.trace.draw(None)

    def _update_colours(self) -> None:
        if self.result is None:
            return
        selected, groups = self.session.selection.circuit_cells, self._grouping.group_of_cell
        shown = (
            np.isin(groups, groups[list(selected)])
            if selected and self.isolate.isChecked()
            else None
        )
        work = partial(_build_colouring, self._grouping, self.colour.currentText(), selected)
        self._colouring.run(work, partial(self._show_colours, shown))

    def _show_colours(self, shown: np.ndarray | None, colouring: Colouring) -> None:
        self._colours = colouring
        if self.in_front and self.result is not None:
            self.view.set_colouring(colouring, shown)

    def _select_group(self, group: int) -> None:
        if self.result is not None:
            self.select_cells(
                np.flatnonzero(self._grouping.group_of_cell == group) if group >= 0 else ()
            )

    def _select_type(self, number: int) -> None:
        if self.result is not None:
            self.select_cells(np.flatnonzero(self.result.types == number))

    def _draw_curve(self) -> None:
        if self.result is None or self.result.summary["distance_bins"] == 1:
            return
        selected = self.result.types[list(self.session.selection.circuit_cells[:1])]
        source = int(selected.sum()) or plots.find_most_linked_pair(self.result)[0]
        types = source, self.partner.currentIndex() + 1
        self.results.redraw(
            plots.CURVE, partial(plots.draw_link_curve, result=self.result, types=types)
        )

    def _show_partner(self) -> None:
        self._draw_curve()
        self.results.figure_chooser.setCurrentText(plots.CURVE)

    def _on_figure(self, axes: Any, x: float, y: float) -> None:
        title, result = self.results.figure_chooser.currentText(), self.result
        if result is None or axes.get_label() == "<colorbar>":
            return
        cells = result.tables["cells"]
        if title in (plots.MATRIX, plots.COASSIGNMENT):
            row, partner = sort_cells(cells).take([int(y), int(x)], mode="clip")
            self.partner.setCurrentIndex(int(result.types[partner]) - 1)
            if title == plots.MATRIX:
                self._select_type(result.types[row])
                self._draw_curve()
            else:
                self.select_cells([row])
        elif title == plots.EXTENT:
            on_screen = axes.transData.transform(cells[plots.get_plotted_axes(cells)])
            self.select_cells(
                [np.hypot(*(on_screen - axes.transData.transform((x, y))).T).argmin()]
            )
        elif title == plots.DEPTHS:
            self._select_type(round(x))

    def _on_table(self, row: int) -> None:
        name = self.results.table_chooser.currentText()
        if self.result is not None and name == "type_summary":
            self._select_type(row + 1)
        elif self.result is not None and name == "types":
            self.select_cells([row])

    def _add_types_to_movie(self) -> None:
        result = self.results.result
        assert isinstance(result, BlocksResult)

        def add_types(analysis: Analysis, runner: Runner) -> Analysis:
            names = [entry.source.name for entry in analysis.entries]
            if result.summary["name"] not in names:
                raise CellfateError(
                    f"The movie {result.summary['name']} is not open. Open it first."
                )
            index = names.index(result.summary["name"])
            return analysis.with_source(
                index, with_types(analysis.entries[index].source, result), runner
            )

        message = (
            f"From frame {result.summary['last_frame'] + 1} on, the Hazard dock can use the "
            "features 'type' and 'neighbours:type'."
        )
        self.task.change("Use the types", add_types, partial(self.task.show_message, message))


def _tabulate_features(result: BlocksResult) -> pd.DataFrame:
    """Return the columns of `result` that the cells' layer shows as features."""
    return result.tables["types"].filter(["type", "coarse_type", "certainty"])


def _build_colouring(
    grouping: Grouping, by: str, selected: tuple[int, ...], _: Runner
) -> Colouring:
    result, cells = grouping.result, grouping.result.tables["cells"]
    if by == TYPE:
        return Colouring.from_categories("Type", grouping.group_of_cell, grouping.names)
    if by == KNOWN:
        return Colouring.from_values("Known type", cells["known_type"])
    title, values = "Certainty", cells["certainty"].to_numpy()
    if by == TOGETHER:
        title = f"Same type as cell {cells['id'].iat[selected[0]]}" if selected else "Select a cell"
        values = result.coassignment(selected[0])[0] if selected else np.full(len(cells), np.nan)
    return Colouring.from_values(title, values, limits=(0.0, 1.0))
