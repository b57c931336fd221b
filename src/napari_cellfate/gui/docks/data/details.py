"""The form for a movie's calibration, condition, replicate and treatment time."""

from dataclasses import replace
from functools import partial

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.runner import Runner
from napari_cellfate.common.settings import Settings, declare_option
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Column, create_button
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import recalibrated

PLACEHOLDERS = {
    **dict.fromkeys(("pixel_size", "z_step"), "unknown"),
    "frame_interval": "unknown: times are in frames",
    **dict.fromkeys(("condition", "replicate", "treatment_time"), "none"),
}


class Details(Settings):
    pixel_size: float | None = declare_option(None, "The width of a pixel", unit="µm", gt=0, lt=1e6)
    z_step: float | None = declare_option(
        None, "The distance between slices", unit="µm", gt=0, lt=1e6
    )
    frame_interval: float | None = declare_option(
        None, "The time between frames: 15 minutes are 0.25 h", unit="h", gt=0, lt=1e6
    )
    condition: str | None = declare_option(
        None, "The group that this movie is in, such as control or drug", advanced=True
    )
    replicate: str | None = declare_option(
        None, "The dish, animal or day that this movie comes from", advanced=True
    )
    treatment_time: float | None = declare_option(
        None, "When a treatment began, counted from frame 0", unit="{time}", advanced=True
    )

    @classmethod
    def from_movie(cls, movie: Movie) -> Details:
        sizes = movie.calibration.pixel_size or ()
        return cls(
            pixel_size=sizes[-1] if sizes else None,
            z_step=sizes[0] if len(sizes) == 3 else None,
            frame_interval=movie.calibration.frame_interval,
            condition=movie.condition,
            replicate=movie.replicate,
            treatment_time=movie.treatment_time,
        )

    def calibrate(self, movie: Movie) -> Movie:
        # An unchanged pixel size is left alone, because the file's may differ between x and y.
        size = None if self.pixel_size == Details.from_movie(movie).pixel_size else self.pixel_size
        step = None if self.z_step == Details.from_movie(movie).z_step else self.z_step
        return recalibrated(movie, size, self.frame_interval, step)


class DetailsForm(Column):
    """Each edit takes effect at once, as a step that can be undone."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.task = session, TaskBar(session)
        self._shown = Details()
        self.form = SettingsForm(Details, blanks=PLACEHOLDERS, fold="Condition and replicate")
        self.to_all = create_button(
            "Calibrate all movies like this one",
            "Give every movie this pixel size and frame interval",
            self._calibrate_all,
        )
        self.add(self.form, self.to_all, self.task)
        self.form.changed.connect(lambda: self.task.run_or_show_error(self._apply_edits))

    def refresh(self) -> None:
        if (entry := self._session.entry) is None:
            return
        previous, self._shown = self._shown, Details.from_movie(entry.source)
        # Only changed fields are set, since the user may already be typing in the next field.
        self.form.set_fields(**dict(set(self._shown) - set(previous)))
        self.form.set_units(entry.source.calibration)
        unit = entry.source.calibration.length_unit
        self.form.editors["pixel_size"].native.setPlaceholderText(f"unknown: lengths are in {unit}")
        self.form.show_field("z_step", entry.source.ndim == 3)
        calibrations = {other.source.calibration for other in self._session.analysis.entries}
        self.to_all.setVisible(len(calibrations) > 1)

    def _apply_edits(self) -> None:
        self.task.show_message("")
        if (details := self.form.value) != self._shown:
            work = partial(_apply_details, self._session.index, details)
            self.task.change(
                "Change the movie's details", work, partial(self._restore_fields, details)
            )

    def _restore_fields(self, requested: Details) -> None:
        """Restore any field that `requested` cleared: only Undo removes a calibration."""
        self.form.set_fields(**dict(set(self._shown) - set(requested)))

    def _calibrate_all(self) -> None:
        details = self._shown

        def calibrate_movies(analysis: Analysis, runner: Runner) -> Analysis:
            for index, entry in enumerate(analysis.entries):
                analysis = analysis.with_source(index, details.calibrate(entry.source), runner)
            return analysis

        self.task.change("Calibrate all movies", calibrate_movies)


def _apply_details(index: int, details: Details, analysis: Analysis, runner: Runner) -> Analysis:
    movie = replace(
        analysis.entries[index].source,
        condition=details.condition,
        replicate=details.replicate,
        treatment_time=details.treatment_time,
    )
    return analysis.with_source(index, details.calibrate(movie), runner)
