"""The settings for calling states from markers or from a column."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from pydantic import model_validator

from napari_cellfate.common.settings import Settings, declare_option

MAX_MARKERS = 4


class StateSettings(Settings):
    """How states are called. With neither `marker` nor `column`, a movie keeps its states.

    Each field is a keyword parameter, and `cellfate hazard --help` describes it.

    Raises
    ------
    CellfateError
        If a value is out of range, or two fields contradict each other.
    """

    marker: str | None = declare_option(
        None, "The image channel or measurement from which the states off and on are called"
    )
    column: str | None = declare_option(
        None, "A column that already holds states, such as G1, S and G2", label="State column"
    )
    threshold: float | None = declare_option(
        None,
        "The marker level that is on, at the brightness of the movie's start. Without one, it is "
        "suggested from all movies together",
        unit="a.u.",
    )
    hysteresis: float | None = declare_option(
        None,
        "How far back past the threshold the marker must go to be off again. Without a value, it "
        "follows the marker's noise",
        unit="a.u.",
        advanced=True,
        ge=0,
    )
    min_duration: int | None = declare_option(
        None,
        "How long a new state must last to count, through divisions. Without a value, 1 for a "
        "column, and for a marker 2, or more if it is noisy",
        unit="measured frames",
        label="Minimum duration",
        ge=1,
        le=10_000,
    )
    more_markers: tuple[str, ...] = declare_option(
        (),
        "Further markers, as NAME or NAME=THRESHOLD. Each combination of markers is then a state",
        advanced=True,
    )
    combinations: tuple[str, ...] = declare_option(
        (),
        "The states in their order, as NAME=SIGNS with + or - for each marker, such as "
        "G1=-+,S=+-,G2=++. A combination with an empty name is missing",
    )
    irreversible: bool = declare_option(
        False, "A cell and its descendants never return to a former state"
    )
    falling: bool = declare_option(
        False, "The change is the marker's loss: on is below the threshold", advanced=True
    )
    ratio_to: str | None = declare_option(
        None, "Divide the marker by this channel or measurement", advanced=True
    )
    background: bool = declare_option(
        True,
        "Subtract the level between the cells from an image channel",
        label="Subtract background",
        advanced=True,
    )
    bleaching: bool = declare_option(
        True,
        "Correct bleaching, where bright and dim cells fade by the same factor",
        label="Correct bleaching",
        advanced=True,
    )
    per_movie: bool = declare_option(
        False,
        "Give each movie its own suggested threshold, hysteresis and bleaching correction, as for "
        "movies taken with different exposures",
        label="Each movie separately",
        advanced=True,
    )
    disc_radius: float | None = declare_option(
        None,
        "Measure in a disc round each point. Without a radius, the masks are used, or else a disc "
        "that suits the cells' spacing",
        unit="{length}",
        advanced=True,
        gt=0,
    )
    marker_every: int = declare_option(
        1,
        "The marker was imaged in the first frame and then at this interval. Blank and repeated "
        "frames are left out in any case",
        unit="frames",
        advanced=True,
        ge=1,
    )
    rename: tuple[str, ...] = declare_option(
        (),
        "New names, as OLD=NEW. States given one name merge, and one given no name is missing",
        advanced=True,
    )

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.marker and self.column:
            raise ValueError("States come from a marker or from a column. Choose one of them.")
        if self.threshold is not None and not self.marker:
            raise ValueError("A threshold needs a marker to apply to. Name one (--marker).")
        if invalid := [pair for pair in self.rename if "=" not in pair]:
            raise ValueError(f"A new name is written OLD=NEW, as in G2=S, but not '{invalid[0]}'.")
        return self

    @model_validator(mode="after")
    def _check_markers(self) -> Self:
        if self.more_markers and not self.marker:
            raise ValueError("Further markers need a first marker. Name one (--marker).")
        if self.more_markers and self.falling:
            raise ValueError("With several markers, write a loss as - in --combinations.")
        count = len(self.marker_thresholds)
        if self.marker and (count <= len(self.more_markers) or count > MAX_MARKERS):
            raise ValueError(f"Name at most {MAX_MARKERS} markers, and each of them once.")
        if self.combinations and not self.more_markers:
            raise ValueError("Combinations need two or more markers (--more-markers).")
        for item in self.combinations:
            _, separator, signs = item.rpartition("=")
            if not separator or len(signs.strip()) != count or signs.strip().strip("+-"):
                raise ValueError(
                    f"A combination is written NAME=SIGNS with {count} signs, + or - for each "
                    f"marker, as in G1={'+':->{count}}, but not '{item}'."
                )
        if len(self.combination_names) < len(self.combinations):
            raise ValueError("Each combination of signs can have only one name.")
        return self

    @property
    def marker_thresholds(self) -> dict[str, float | None]:
        """Each marker's threshold, in order; None where it is to be suggested."""
        first = {self.marker: self.threshold} if self.marker else {}
        return first | dict(map(_parse_marker, self.more_markers))

    @property
    def combination_names(self) -> dict[str, str]:
        """The state name for each pattern of signs in `combinations`, in order."""
        parts = (item.rpartition("=") for item in self.combinations)
        return {signs.strip(): name.strip() for name, _, signs in parts}

    @property
    def calibration_key(self) -> tuple[object, ...]:
        """The fields on which the markers' values and models depend."""
        preprocessing = self.background, self.bleaching, self.disc_radius, self.marker_every
        return *self.marker_thresholds, self.ratio_to, self.falling, self.per_movie, *preprocessing

    def with_marker_thresholds(self, thresholds: Mapping[str, float | None]) -> Self:
        """Return these settings with the markers and thresholds in `thresholds`, in that order."""
        (marker, threshold), *others = thresholds.items()
        more = tuple(name if value is None else f"{name}={value}" for name, value in others)
        return self.replace(marker=marker, threshold=threshold, more_markers=more)


def _parse_marker(item: str) -> tuple[str, float | None]:
    """Split NAME or NAME=THRESHOLD."""
    name, separator, text = item.rpartition("=")
    if not separator:
        return item.strip(), None
    with suppress(ValueError):
        if math.isfinite(threshold := float(text)):
            return name.strip(), threshold
    raise ValueError(f"A further marker is written NAME or NAME=THRESHOLD, but not '{item}'.")
