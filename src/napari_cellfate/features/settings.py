"""The settings for computing features."""

from typing import Self

from pydantic import model_validator

from napari_cellfate.common.settings import Settings, declare_option


class FeatureSettings(Settings):
    """Which features are computed, and with which rings, window and field.

    Each field is a keyword parameter, and `cellfate features --help` describes it.

    Raises
    ------
    CellfateError
        If a value is out of range.
    """

    state: str | None = declare_option(
        None, "The column that holds the states; not needed where states were called"
    )
    to_state: str | None = declare_option(
        None, "The state that cells enter; inferred for 0/1 and false/true", flag="to", label="to"
    )
    features: tuple[str, ...] | None = declare_option(
        None,
        "Features or measurement columns, such as time, age, position, density, "
        "state-neighbours, recent-divisions, recent-disappearances",
    )
    ring_width: float | None = declare_option(
        None,
        "The width of each distance ring; by default about half the cells' spacing",
        unit="{length}",
        gt=0,
        advanced=True,
    )
    rings: int = declare_option(10, "The number of distance rings", ge=1, le=64, advanced=True)
    window: int = declare_option(
        4, "How far back the recent- features look", unit="frames", ge=1, le=10_000, advanced=True
    )
    field: tuple[float, ...] | None = declare_option(
        None,
        "The field's size X Y [Z] from the origin, where there is no image",
        unit="{length}",
        advanced=True,
    )
    border: float | None = declare_option(
        None,
        "Replaces the default edge handling: cells this near the edge are not at risk, though "
        "they count as neighbours; 0 means none, as in a closed dish",
        unit="{length}",
        ge=0,
        advanced=True,
    )

    @property
    def relative_ring_width(self) -> float:
        """The default `ring_width`, as a multiple of the spacing between cells."""
        return 0.5

    @model_validator(mode="after")
    def _check_field(self) -> Self:
        if self.field is not None and (len(self.field) not in (2, 3) or min(self.field) <= 0):
            raise ValueError("The field needs two or three positive sizes: X Y [Z].")
        return self
