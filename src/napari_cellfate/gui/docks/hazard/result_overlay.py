"""Show a fit on the movie: the fitted hazard, the residuals, and the selected cell's terms."""

from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtWidgets import QCheckBox

from napari_cellfate.common.number_format import format_number
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.figures.hazard_effects import plot_cell_hazard
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.layers import hidden_causes
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    Column,
    Rows,
    Text,
    create_button,
    create_heading,
    create_row,
)
from napari_cellfate.gui.widgets.canvas import Canvas
from napari_cellfate.gui.widgets.legend import Legend
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.gui.widgets.video_button import VideoButton
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.movie.movie import Movie

HAZARD, RESIDUAL, STATE = "fitted hazard", "residual", "state"
PLACE, ANCESTRY, DECIDED = "shared place", "inherited factor", "probability of having decided"
HIDDEN_COLUMNS = {PLACE: "place", ANCESTRY: "ancestry", DECIDED: "decided"}
COLOUR_TIP = (
    "The fitted hazard of each cell at risk; the residual, red where there were more events "
    "than the model expects and blue where there were fewer; each hidden cause that the fit "
    "found; or the state"
)
LAYERS_TIP = (
    "Add each detection's fitted values, and any likely decision points, as Points layers. "
    "File > Save Layers writes them, and the heat map"
)


class ResultOverlay(Column):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._colouring_job = session, LatestJob(session.jobs, self)
        self.result: HazardResult | None = None
        self._movie: object = None
        self._colouring: Colouring | None = None
        self.colour = Chooser(COLOUR_TIP)
        self._field_job, self._values_job = (LatestJob(session.jobs, self) for _ in range(2))
        self.field, self._field_legend = QCheckBox("Show the shared place as a heat map"), Text()
        self.field.setChecked(True)
        self.add_layers = create_button("Add as layers", LAYERS_TIP, self._add_value_layers)
        self.about, self.canvas = Text(), Canvas(session, 260)
        self._export_task = export_task = TaskBar(session)
        self.save_video = VideoButton(session, export_task)
        self.add(
            create_heading("On the image"),
            Rows({"Colour cells by": self.colour}),
            Legend(session),
            self.field,
            self._field_legend,
            create_row(self.add_layers, self.save_video),
            export_task,
        )
        self.add(create_heading("Why this cell?"), self.about, self.canvas)
        self.colour.activated.connect(self._recolour)
        self.field.toggled.connect(self._show_field)
        session.selection_changed.connect(self._show_cell_hazard)
        self.hide()

    def show_result(self, result: Any) -> None:
        """Colour the cells by `result`, which is None while no result matches the data."""
        movie = self._session.movie
        if result is self.result and (result is None or movie is self._movie):
            return
        self.result, self._movie = result, movie
        self.setVisible(result is not None)
        self._colouring_job.cancel()
        ranges = result.ranges.values() if result else ()
        self._session.overlay.show_range(max((estimate[0] for estimate in ranges), default=None))
        self._show_cell_hazard()
        self._values_job.cancel()
        self._session.overlay.results.show_group("values")
        self._show_field()
        if result is not None:
            hidden = [name for name, key in HIDDEN_COLUMNS.items() if key in result.tables["rows"]]
            self.colour.set_options((HAZARD, RESIDUAL, *hidden, STATE))
            self._recolour()
        elif self._session.colouring is self._colouring:
            self._session.set_colouring(None)

    def clear_if_movie_changed(self) -> None:
        """Hide the result when the movie changes, since its rows index the previous movie."""
        if self._session.movie is not self._movie:
            self.show_result(None)

    def _recolour(self) -> None:
        result, index, choice = self.result, self._session.index, self.colour.currentText()
        if result is None or self._session.movie is None or choice == STATE:
            self._colouring_job.cancel()
            self._session.set_colouring(None)
            return

        movie = self._session.movie
        self._colouring_job.run(
            lambda _: _build_colouring(result, index, movie, choice), self._show_colouring
        )

    def _show_colouring(self, colouring: Colouring) -> None:
        self._colouring = colouring
        self._session.set_colouring(colouring)

    def _show_field(self) -> None:
        session, result, index = self._session, self.result, self._session.index
        has_field = result is not None and "field" in result.tables
        self.field.setVisible(has_field)
        self._field_legend.setText("")
        self._field_job.cancel()
        session.overlay.results.show_group("field")
        if result is None or session.entry is None or not (has_field and self.field.isChecked()):
            return
        movie, recorded = session.entry.movie, session.entry.shown
        factors = hidden_causes.select_movie_rows(result, "field", index)["factor"]
        low, high = (format_number(value, digits=2) for value in (factors.min(), factors.max()))
        self._field_legend.setText(
            f"The rate is up to {high} times the usual in red places, and down to {low} in blue."
        )
        self._field_job.run(
            lambda _: [hidden_causes.create_field_layer(result, index, movie, recorded)],
            partial(session.overlay.results.show_group, "field"),
            self._export_task.show_error,
        )

    def _add_value_layers(self) -> None:
        result, index, recorded = self.result, self._session.index, self._session.recorded
        assert result is not None and recorded is not None
        self._values_job.run(
            lambda _: hidden_causes.create_value_layers(result, index, recorded),
            partial(self._session.overlay.results.show_group, "values"),
            self._export_task.show_error,
        )

    def _show_cell_hazard(self) -> None:
        session, result = self._session, self.result
        cells = session.selection.cells if result is not None else ()
        self.canvas.setVisible(len(cells) == 1)
        if result is None or session.movie is None or len(cells) != 1:
            self.about.setText("Click a cell to see each feature's share of its hazard.")
            self.canvas.draw(None)
            return
        circle = " The circle on the image is the interaction range." if result.ranges else ""
        self.about.setText(f"Cell {session.movie.cells['id'].iat[cells[0]]}.{circle}")
        self.canvas.draw(
            Panel(partial(plot_cell_hazard, result=result, movie=session.index, cell=cells[0]))
        )


def _build_colouring(result: HazardResult, index: int, movie: Movie, choice: str) -> Colouring:
    if choice == RESIDUAL:
        values = result.get_detection_values(index, "residual")
        return Colouring.from_values("Residual", values, centred=True)
    if choice == PLACE:
        return Colouring.from_factors(
            "Factor of the place", result.get_detection_values(index, "place")
        )
    if choice == ANCESTRY:
        factors = hidden_causes.compute_inherited_factors(result, index, movie)
        return Colouring.from_factors("Inherited factor", factors)
    if choice == DECIDED:
        values = hidden_causes.compute_decided_probabilities(result, index, movie)
        colouring = Colouring.from_values("Has decided", values, limits=(0, 1))
        decisions = hidden_causes.select_movie_rows(result, "decisions", index)
        return replace(colouring, decisions=decisions["detection"].to_numpy())
    values = result.get_detection_values(index, "hazard")
    return Colouring.from_values(f"Fitted hazard ({result.rate_unit})", values)
