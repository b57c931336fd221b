"""The latent kernel model's page."""

from functools import partial

import numpy as np
import pandas as pd

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.latent.fit import fit_embedding
from napari_cellfate.circuits.latent.result import EmbedResult
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.docks.cell_types.page import Page
from napari_cellfate.gui.docks.cell_types.scatter import Scatter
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
    create_row,
    set_tooltip,
)
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.legend import Legend
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.gui.widgets.task_bar import TaskBar

KNOWN = "known type"
COLOUR_TIP = "A latent coordinate, or the known type; in the viewer and in the plot"
AXES_TIP = "The latent coordinates to plot, across and up. The first hold the most variance"
HINT = "Click a cell, here or in the viewer, to see its likeliest missing partners."


class EmbedPage(Page):
    title = "Embed"
    kind = EmbedResult.kind

    def __init__(self, session: Session, task: TaskBar, view: CircuitView) -> None:
        super().__init__(session, task, view)
        self.form = SettingsForm(EmbedSettings)
        tip = "Give each cell a point, so that a kernel of two points predicts their link"
        self.embed = create_button(
            "Embed the cells", tip, partial(task.run_or_show_error, self._start_fit)
        )
        self.colour, self.horizontal, self.vertical = map(Chooser, (COLOUR_TIP, AXES_TIP, AXES_TIP))
        axes = create_row(self.horizontal, self.vertical)
        set_tooltip(axes, AXES_TIP)
        self.scatter, self.about, self.partners = Scatter(session), Text(HINT), Table(10)
        set_tooltip(self.partners, "Click a row to draw that link alone; Ctrl+C copies the table")
        self.explore = Column(
            create_heading("The embedding"),
            Rows({"Colour cells by": self.colour, "Plot": axes}),
            Legend(view),
            self.scatter,
            self.about,
            self.partners,
        )
        self.add(self.form, self.embed, self.results, self.explore)
        self._shown: EmbedResult | None = None
        self._finding = LatestJob(session.jobs, self)
        for chooser in (self.colour, self.horizontal, self.vertical):
            chooser.activated.connect(self._plot_embedding)
        self.scatter.picked.connect(self.select_cells)
        self.partners.chosen.connect(self._suggest_partners)
        self.results.table.chosen.connect(self._on_table)

    def show_circuit(self, circuit: Circuit) -> None:
        self.form.show_field("distance", bool(circuit.axes) or circuit.copresence is not None)

    def show_result(self) -> None:
        result, before = self.result, self._shown
        self._shown = result
        self.explore.setVisible(result is not None)
        if result is None:
            self.view.set_colouring(None)
            self.show_selection()
            return
        if result is not before:
            self.form.value = result.settings
            names = [name.replace("_", " ") for name in result.embedding.columns[1:]]
            self.colour.set_options([*names, KNOWN] if "known" in result.tables else names)
            self.horizontal.set_options(names, names[0])
            self.vertical.set_options(names, names[:2][-1])
        self._plot_embedding()
        self.show_selection()

    def show_selection(self) -> None:
        self._finding.cancel()
        self.view.suggest_links()
        self.partners.hide()
        if (result := self.result) is None:
            return
        selected, circuit = self.session.selection.circuit_cells, self.session.analysis.circuit
        self.scatter.highlight_cells(selected)
        self.about.setText(f"{len(selected):,} cells are selected." if len(selected) > 1 else HINT)
        if len(selected) == 1 and circuit is not None:
            cell = circuit.ids[selected[0]]
            self.about.setText(f"The likeliest links that cell {cell} does not have:")
            self._finding.run(lambda _: result.missing_partners(circuit, cell), self._show_partners)

    def _start_fit(self) -> None:
        self.run_fit("Embed", fit_embedding, self.form.value)

    def _plot_embedding(self) -> None:
        if (result := self.result) is None:
            return
        points, name = result.embedding.iloc[:, 1:].to_numpy(), self.colour.currentText()
        if name == KNOWN:
            colouring = Colouring.from_values("Known type", result.tables["known"]["type"])
        else:
            colouring = Colouring.from_values(
                name.capitalize(), points[:, self.colour.currentIndex()]
            )
        self.view.set_colouring(colouring)
        self.scatter.show_cells(
            points[:, [self.horizontal.currentIndex(), self.vertical.currentIndex()]], colouring
        )
        self.scatter.highlight_cells(self.session.selection.circuit_cells)
        for side, chooser in (("bottom", self.horizontal), ("left", self.vertical)):
            self.scatter.set_axis_label(side, chooser.currentText().capitalize())

    def _show_partners(self, table: pd.DataFrame) -> None:
        if self.in_front and self.result is not None:
            self.partners.show_table(table)
            self.partners.show()
            self._suggest_partners(slice(None))

    def _suggest_partners(self, rows: int | slice) -> None:
        circuit = self.session.analysis.circuit
        if circuit is not None and self.result is not None:
            partners = np.atleast_1d(circuit.ids.get_indexer(self.partners.table["partner"])[rows])
            self.view.suggest_links(
                np.resize(self.session.selection.circuit_cells, len(partners)), partners
            )

    def _on_table(self, position: int) -> None:
        if self.result is not None and self.results.table_chooser.currentText() == "embedding":
            self.select_cells([position])
