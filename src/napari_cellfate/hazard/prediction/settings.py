"""The settings of a prediction."""

from typing import Self

from pydantic import model_validator

from napari_cellfate.common.settings import Settings, declare_option

MAX_FACTOR = 1000


class PredictionSettings(Settings):
    """The settings of `predict_events`: the horizon, and the features that are scaled.

    Every field is a keyword parameter, described by `cellfate predict --help`. An invalid value
    raises `CellfateError`.
    """

    horizon: float = declare_option(
        1.0, "The probability is that of the event within this time", unit="{time}", gt=0, le=1e9
    )
    scale: tuple[str, ...] = declare_option(
        (), "Features to multiply, as FEATURE=K: density=0.5 halves every neighbour count"
    )
    state: str | None = declare_option(
        None, "The column that holds the states, if it is not the fit's", advanced=True
    )
    field: tuple[float, ...] | None = declare_option(
        None, "The field's size X Y [Z], if it is not the fit's", unit="{length}", advanced=True
    )
    border: float | None = declare_option(
        None,
        "Cells this near the edge get no prediction, and rings are not corrected, in place of the "
        "fit's edge handling",
        unit="{length}",
        ge=0,
        advanced=True,
    )

    @property
    def factors(self) -> dict[str, float]:
        """The factor of each feature in `scale`."""
        return dict(map(_parse_factor, self.scale))

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if len({name.casefold() for name in self.factors}) < len(self.scale):
            raise ValueError("Each feature can be scaled only once.")
        return self


def _parse_factor(item: str) -> tuple[str, float]:
    """Split FEATURE=K."""
    name, _, text = item.rpartition("=")
    try:
        if name.strip() and 0 <= float(text) <= MAX_FACTOR:
            return name.strip(), float(text)
    except ValueError:
        pass
    raise ValueError(
        f"A scale is written FEATURE=K with K from 0 to {MAX_FACTOR}, as in density=0.5, but not "
        f"'{item}'."
    )
