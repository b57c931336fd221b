"""The States dock."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.analysis.model import Entry
from napari_cellfate.common.number_format import format_number
from napari_cellfate.figures.export import render_figure
from napari_cellfate.figures.states import compute_marker_histogram, plot_baselines, plot_overview
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.docks.states.combinations import (
    CombinationTable,
    MarkerScatter,
    SecondMarker,
)
from napari_cellfate.gui.docks.states.correcting import CorrectionPanel
from napari_cellfate.gui.docks.states.histogram import Histogram
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.widgets.basic import (
    CollapsibleSection,
    Text,
    create_button,
    create_heading,
    set_tooltip,
)
from napari_cellfate.gui.widgets.canvas import Canvas
from napari_cellfate.gui.widgets.dock import NO_MOVIE, Dock
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.saving import FIGURES, ask_new_file, save_bytes
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import MAX_STATES
from napari_cellfate.states.calling import Calling, apply_thresholds
from napari_cellfate.states.corrections import apply_corrections
from napari_cellfate.states.measure import list_measured_columns
from napari_cellfate.states.provenance import list_provenance, summarise_provenance
from napari_cellfate.states.settings import StateSettings

CHOOSE = "Choose a marker to call states from, or a column that holds them."
NOTHING_TO_CHOOSE = "This movie has no image and no measurements. Add its image in the Data dock."
FOR_MARKERS = (
    "threshold",
    "hysteresis",
    "falling",
    "ratio_to",
    "bleaching",
    "per_movie",
    "marker_every",
    "more_markers",
)
FOR_CHANNELS = ("background", "disc_radius")
SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class _Summary:
    """The counts and the histogram, which are computed off the GUI thread."""

    calling: Calling
    counts: pd.DataFrame
    histogram: tuple[np.ndarray, np.ndarray] | None

    @classmethod
    def from_calling(cls, calling: Calling, _: object) -> _Summary:
        marker, threshold = calling.marker, calling.settings.threshold or 0.0
        counts = calling.count_changes() if calling.unfiltered else pd.DataFrame()
        counts = counts.rename(columns={"before": "unfiltered", "after": "called"})
        return cls(
            calling, counts, compute_marker_histogram(marker.values, threshold) if marker else None
        )


class StatesDock(Dock):
    """Each change of a setting applies at once to every movie, as a step that can be undone."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self._summarising, self._previewing = (
            LatestJob(session.jobs, self),
            LatestJob(session.jobs, self),
        )
        self._calling: Calling | None = None
        self._settings: StateSettings | None = None
        self._requested: StateSettings | None = None
        self._next_preview: StateSettings | None = None
        sources = ("marker", "column", "ratio_to")
        self.form = SettingsForm(
            StateSettings,
            choices=sources,
            skip=["combinations"],
            blanks=dict.fromkeys(sources, "none"),
        )
        self.form.changed.connect(self._on_form_edited)
        self.task.busy_changed.connect(self._show_settings)
        self.histogram, self.scatter = Histogram(session), MarkerScatter(session)
        for plot in (self.histogram, self.scatter):
            plot.dragged.connect(self._preview_threshold)
            plot.dropped.connect(self._set_threshold)
        self.second_marker, self.combinations = SecondMarker(), CombinationTable()
        self.second_marker.changed.connect(lambda items: self._edit_fields(more_markers=items))
        self.combinations.changed.connect(lambda items: self._edit_fields(combinations=items))
        self.counts_title = create_heading("Changes of state, before corrections")
        self.sentences, self.counts = Text(), Table(max_rows=5)
        set_tooltip(
            self.counts,
            "How often each change happens, frame by frame and after the filters against noise",
        )
        self.baseline = Canvas(session, height=190)
        self.save_figure = create_button(
            "Save figure…", "Save the histogram and the baseline", self._ask_figure
        )
        self.fold = CollapsibleSection("Baseline over time", self.baseline, self.save_figure)
        self.correcting = CorrectionPanel(session, self.task)
        self.add(
            self.form,
            self.second_marker,
            self.histogram,
            self.scatter,
            self.combinations,
            self.sentences,
            create_heading("Corrections"),
            self.correcting,
        )
        self.add(self.counts_title, self.counts, self.fold)
        self.refresh()

    def refresh(self) -> None:
        entry, settings = self.session.entry, self.session.analysis.state_settings
        self.set_empty("" if entry else NO_MOVIE)
        if entry is None:
            self._calling = None
            self._summarising.cancel()
            return
        self.correcting.refresh()
        if entry.calling is self._calling and settings is self._settings:
            return
        self._calling, self._settings = entry.calling, settings
        markers, columns = _list_state_sources(entry.source)
        for name, options in (("marker", markers), ("ratio_to", markers), ("column", columns)):
            self.form.set_choices(name, options)
        self.form.value = settings
        self.form.set_units(entry.source.calibration)
        channels = entry.source.image.channels if entry.source.image else ()
        for name in FOR_MARKERS:
            self.form.show_field(name, bool(settings.marker))
        for name in FOR_CHANNELS:
            self.form.show_field(name, settings.marker in channels)
        for name in ("threshold", "hysteresis", "min_duration"):
            used = getattr(entry.calling.settings, name)
            hint = "automatic" if used is None else f"automatic: {format_number(used, digits=4)}"
            self.form.editors[name].native.setPlaceholderText(hint)
        for widget in (self.second_marker, self.fold):
            widget.setVisible(bool(settings.marker))
        self.histogram.setVisible(len(entry.calling.markers) == 1)
        for widget in (self.scatter, self.combinations):
            widget.setVisible(bool(settings.more_markers))
        self.second_marker.show_settings(settings, entry.calling, markers)
        if settings.more_markers:
            self.scatter.show_markers(entry.calling)
            self.combinations.show_settings(settings)
        described = [entry] if entry.calling.settings.per_movie else self.session.analysis.entries
        records = list_provenance(each.calling.movie for each in described)
        text = " ".join(summarise_provenance(records).get("sentences", ()))
        if entry.shown.states is None:
            text = CHOOSE if markers or columns else NOTHING_TO_CHOOSE
        self.sentences.setText(text)
        self._summarising.run(
            partial(_Summary.from_calling, entry.calling), self._show_summary, self.task.show_error
        )

    def _show_settings(self, busy: bool) -> None:
        """Reset the form to the applied settings when a task ends, fails or is cancelled."""
        if not busy:
            settings, entry = self.session.analysis.state_settings, self.session.entry
            self.form.value = settings
            if entry and entry.calling is self._calling:
                names = _list_state_sources(entry.source)[0]
                self.second_marker.show_settings(settings, entry.calling, names)

    def _show_summary(self, summary: _Summary) -> None:
        self.counts.show_table(summary.counts)
        for widget in (self.counts_title, self.counts):
            widget.setVisible(len(summary.counts) > 0)
        if summary.histogram:
            self.histogram.show_marker(summary.calling, *summary.histogram)
            self.baseline.draw(self._bind_callings(plot_baselines))

    def _bind_callings(self, drawing: Any) -> Any:
        callings = [entry.calling for entry in self.session.analysis.entries]
        return partial(drawing, callings=callings, current=self.session.index)

    def _edit_fields(self, **values: object) -> None:
        self.form.set_fields(**values)
        self._on_form_edited()

    def _on_form_edited(self) -> None:
        """Reset the thresholds and names that were chosen for another source, and call states."""
        form, before = self.form, self.session.analysis.state_settings
        for name, other in (("marker", "column"), ("column", "marker")):
            if form.get_field(name) and form.get_field(name) != getattr(before, name):
                form.set_fields(**{other: None}, rename=())
                break
        more = [item.partition("=")[0] for item in form.get_field("more_markers")]
        more = [name for name in more if form.get_field("marker") not in (None, name)]
        scale = form.get_field("marker"), form.get_field("ratio_to"), form.get_field("background")
        if scale != (before.marker, before.ratio_to, before.background):
            form.set_fields(threshold=None, hysteresis=None, more_markers=tuple(more))
        if [form.get_field("marker"), *more] != list(before.marker_thresholds):
            form.set_fields(combinations=())
            if more or before.more_markers:
                form.set_fields(rename=())
        self.task.run_or_show_error(lambda: self._apply_settings(form.value))

    def _apply_settings(self, settings: StateSettings) -> None:
        # A field also reports when it only loses the focus, which must not restart a measurement.
        if settings != (
            self._requested if self.task.busy else self.session.analysis.state_settings
        ):
            self._requested = settings
            self.task.change("Call states", lambda now, runner: now.with_states(settings, runner))

    def _with_threshold(self, marker: str, threshold: float) -> StateSettings:
        settings = self.session.analysis.state_settings
        return settings.with_marker_thresholds(settings.marker_thresholds | {marker: threshold})

    def _preview_threshold(self, marker: str, threshold: float) -> None:
        self._request_preview(self._with_threshold(marker, threshold))

    def _request_preview(self, settings: StateSettings | None) -> None:
        """Run one preview at a time, and keep only the latest request while one is running."""
        entry, self._next_preview = self.session.entry, settings
        if settings is None or entry is None or self._previewing.job is not None:
            return
        self._next_preview = None
        self._previewing.run(
            partial(_compute_preview_colouring, entry, settings), self._on_preview_ready
        )

    def _on_preview_ready(self, colouring: Colouring) -> None:
        self.session.set_colouring(colouring)
        self._request_preview(self._next_preview)

    def _set_threshold(self, marker: str, threshold: float) -> None:
        self._previewing.cancel()
        settings = self._with_threshold(marker, threshold)
        if settings == self.session.analysis.state_settings:
            self.session.set_colouring()
        self._edit_fields(threshold=settings.threshold, more_markers=settings.more_markers)

    def _ask_figure(self) -> None:
        drawing, inputs = self._bind_callings(plot_overview), self.session.analysis.inputs
        path = ask_new_file(self, "Save figure", "marker", FIGURES)
        save_bytes(
            self.task, path, lambda suffix: render_figure(drawing, suffix, (8.0, 3.2)), inputs
        )


def _compute_preview_colouring(entry: Entry, settings: StateSettings, _: object) -> Colouring:
    called = apply_thresholds(entry.source, settings, entry.calling.markers).movie
    return Colouring.from_states(apply_corrections(called, entry.corrections))


def _list_state_sources(movie: Movie) -> tuple[list[str], list[str]]:
    """Return the candidates for a marker, and those for a state column."""
    sample = movie.measurements.iloc[:: 1 + len(movie.frame) // SAMPLED_ROWS]
    channels = movie.image.channels if movie.image else ()
    names = list(sample.columns.drop(list_measured_columns(movie)))
    numbers = [n for n in names if pd.api.types.is_any_real_numeric_dtype(sample[n])]
    categorical = [n for n in names if sample[n].nunique() <= MAX_STATES]
    return [*channels, *numbers], categorical
