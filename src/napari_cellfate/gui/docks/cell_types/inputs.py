"""Where the circuit comes from: files, a Points layer with edges, or the movie's contacts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from napari.layers import Points

from napari_cellfate.circuits.contacts import contact_circuit
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.graph.columns import NO_COLUMN, SYNONYMS
from napari_cellfate.circuits.graph.read import read_circuit, read_column_names
from napari_cellfate.circuits.graph.settings import CircuitSettings, ContactSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.layers.factories import ROLE
from napari_cellfate.gui.layers.transforms import get_world_matrix
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Chooser, Column, Rows, create_button
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.saving import ask_files
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.io.tables.columns import find_column

FILES, LAYER, CONTACTS = "files", "a Points layer and edges", "the movie's contacts"
SOURCE_TIP = "Tables or GraphML; cells from a Points layer; or the open movie's touching cells"
LAYER_TIP = "Edges name its points by their feature 'id', or else by their number from 0"
FILE_TIPS = {
    "Cells": "Optional: a table with each cell's id, any position, and other columns",
    "Edges": "A table of edges or synapses, a matrix (text, NPY or NPZ), or GraphML",
    "Synapses": "Optional: a table with each synapse's cell id and depth",
}
COLUMN_FIELDS = {
    "Cells": ("id_column", "position_columns"),
    "Edges": ("source_column", "target_column", "weight_column", "relation_column"),
}
CHOSEN_COLUMNS = ("id_column", *COLUMN_FIELDS["Edges"])
CHOOSE = "Choose…"
MAX_NAME_LENGTH = 28


class Inputs(Column):
    """Files are read as soon as enough are chosen, and again when a setting changes."""

    def __init__(self, session: Session, task: TaskBar) -> None:
        super().__init__(spacing=3)
        self._session, self._task = session, task
        self._paths: dict[str, Path] = {}
        self.source, self.layer = Chooser(SOURCE_TIP), Chooser(LAYER_TIP)
        self.source.set_options((FILES, LAYER, CONTACTS))
        self.files = {
            part: create_button(CHOOSE, tip, partial(self._choose_file, part))
            for part, tip in FILE_TIPS.items()
        }
        self._rows = Rows({"From": self.source, "Points layer": self.layer, **self.files})
        self.form = SettingsForm(
            CircuitSettings,
            choices=["undirected_relation", "truth", *CHOSEN_COLUMNS],
            blanks={"truth": "none", "min_weight": "none"},
            fold="Columns",
        )
        self._column_jobs = {part: LatestJob(session.jobs, self) for part in COLUMN_FIELDS}
        blanks = {"first_frame": "the first", "last_frame": "the last"}
        self.contacts = SettingsForm(ContactSettings, blanks=blanks)
        tip = "Count the frames in which each pair of the movie's cells is in contact"
        self.build = create_button(
            "Build the contact graph", tip, partial(task.run_or_show_error, self._build_contacts)
        )
        self.add(self._rows, self.contacts, self.form, self.build)
        self.source.currentTextChanged.connect(self.refresh)
        self.layer.activated.connect(self._read_files)
        self.form.changed.connect(self._read_files)
        session.layers_changed.connect(self._update_layer_options)
        self._update_layer_options()

    def refresh(self) -> None:
        source, circuit, movie = (
            self.source.currentText(),
            self._session.analysis.circuit,
            self._session.movie,
        )
        self._rows.show_row(self.layer, source == LAYER)
        for part, chooser in self.files.items():
            self._rows.show_row(chooser, source == FILES or (source == LAYER and part != "Cells"))
        for widget in (self.contacts, self.build):
            widget.setVisible(source == CONTACTS)
        read = (
            circuit is not None
            and source != CONTACTS
            and {*circuit.files} & {*self._paths.values()}
        )
        names = [relation.name for relation in circuit.relations] if circuit and read else []
        self.form.set_choices("undirected_relation", names)
        self.form.show_field("undirected_relation", len(names) > 1)
        for name in ("undirected", "subset", "min_weight"):
            self.form.show_field(name, source != CONTACTS)
        self.form.advanced.setVisible(source != CONTACTS)
        columns = (
            list(circuit.cells.columns.drop(["id", *circuit.axes])) if circuit and read else []
        )
        if source == CONTACTS and movie is not None:
            columns = list(movie.measurements.columns)
            self.contacts.set_units(movie.calibration)
        self.form.set_choices("truth", columns)
        self.form.show_field("truth", bool(columns))

    def _update_layer_options(self) -> None:
        layers = self._session.viewer.layers
        self.layer.set_options(
            one.name for one in layers if isinstance(one, Points) and ROLE not in one.metadata
        )

    def _choose_file(self, part: str) -> None:
        if not (paths := ask_files(self, f"Choose the {part.lower()}")):
            return
        if part == "Cells" and "Cells" in self._paths:
            # Other cells make another circuit, which the former files do not describe.
            self._paths.clear()
            self._reset_fields(*COLUMN_FIELDS["Edges"])
        if part in COLUMN_FIELDS:
            self._reset_fields("undirected_relation", "truth", *COLUMN_FIELDS[part])
            self._column_jobs[part].run(
                lambda _: read_column_names(paths[0]), partial(self._show_columns, part)
            )
        if part == "Cells":
            self._reset_fields("subset")
        self._paths[part] = paths[0].absolute()
        for name, chooser in self.files.items():
            text = self._paths[name].name if name in self._paths else CHOOSE
            chooser.setText(text[-MAX_NAME_LENGTH:].replace("&", "&&"))
        self._read_files()

    def _reset_fields(self, *names: str) -> None:
        self.form.set_fields(**{name: CircuitSettings.model_fields[name].default for name in names})

    def _show_columns(self, part: str, columns: list[str]) -> None:
        for name in {*COLUMN_FIELDS[part]} & {*CHOSEN_COLUMNS}:
            is_optional = name in ("weight_column", "relation_column")
            self.form.set_choices(name, [*columns, NO_COLUMN] if is_optional else columns)

    def _read_files(self) -> None:
        self._task.run_or_show_error(self._start_reading)

    def _start_reading(self) -> None:
        cells: Path | pd.DataFrame | None = self._paths.get("Cells")
        edges, source = self._paths.get("Edges"), self.source.currentText()
        if source == LAYER:
            name = self.layer.currentText()
            if not name:
                self._task.show_error(
                    "There is no Points layer. Add one with a point for each cell."
                )
                return
            cells = _tabulate_points(self._session.viewer.layers[name])
        whole = isinstance(cells, Path) and cells.suffix.lower() == ".graphml"
        if source != CONTACTS and (edges or whole):
            read = partial(
                read_circuit, cells, edges, self.form.value, synapses=self._paths.get("Synapses")
            )
            self._open_circuit("Read the circuit", lambda _: read())

    def _build_contacts(self) -> None:
        if (movie := self._session.recorded) is None:
            raise CellfateError("No movie is open. Drop its tracks, and any masks, on the viewer.")
        settings, truth = self.contacts.value, self.form.value.truth
        self._open_circuit(
            "Build the contact graph", partial(contact_circuit, movie, settings, truth=truth)
        )

    def _open_circuit(self, title: str, make: Callable[[Runner], Circuit]) -> None:
        self._task.change(title, lambda analysis, runner: analysis.with_circuit(make(runner)))


def _tabulate_points(layer: Points) -> pd.DataFrame:
    """Tabulate the features of `layer` and its world positions along the last three axes."""
    matrix = get_world_matrix(layer)
    world = (layer.data @ matrix[:-1, :-1].T + matrix[:-1, -1])[:, -3:]
    cells = layer.features.reset_index(drop=True).drop(columns=list("zyx"), errors="ignore")
    if find_column(cells, SYNONYMS["id"]) is None:
        cells = cells.assign(id=np.arange(len(world)))
    return cells.assign(**dict(zip("zyx"[-world.shape[1] :], world.T, strict=True)))
