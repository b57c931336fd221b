"""The table of length and time units, in the spellings of microscopes, trackers and people."""

import unicodedata

from napari_cellfate.common.errors import CellfateError

_MICRO = "μ"
_MICROMETRES_PER_UNIT = {
    1e-6: "pm picometer picometre",
    1e-4: "å angstrom ångström",
    1e-3: "nm nanometer nanometre",
    # The escaped and the mis-decoded micro sign are what ImageJ and Excel write.
    1.0: f"um {_MICRO}m \\u00b5m â{_MICRO}m micron micrometer micrometre",
    1e3: "mm millimeter millimetre",
    1e4: "cm centimeter centimetre",
    25_400.0: "inch inches",
    1e5: "dm decimeter decimetre",
    1e6: "m meter metre",
}
_HOURS_PER_UNIT = {
    1 / 3.6e12: "ns nsec nanosecond",
    1 / 3.6e9: f"us {_MICRO}s usec {_MICRO}sec microsecond",
    1 / 3.6e6: "ms msec millisecond",
    1 / 3600: "s sec second",
    1 / 60: "min minute",
    1.0: "h hr hour",
    24.0: "d day",
    168.0: "week",
}
_INDEX_UNITS = {1.0: "px pixel voxel frame"}
AMBIGUOUS_SYMBOLS = frozenset({"m", "d", "pm", "dm", "ns", "us", "å"})
"""Units in a metadata field, but more often something else at the end of a column name."""


def get_micrometres_per_unit(unit: object) -> float | None:
    """Return the length of `unit` in µm, or None if it is not a physical length."""
    return _find_factor(_MICROMETRES_PER_UNIT, unit)


def get_hours_per_unit(unit: object) -> float | None:
    """Return the duration of `unit` in hours, or None if it is not a physical time."""
    return _find_factor(_HOURS_PER_UNIT, unit)


def is_unit(text: str) -> bool:
    """Return whether `text` is a unit of length or time, or counts pixels or frames."""
    tables = (_MICROMETRES_PER_UNIT, _HOURS_PER_UNIT, _INDEX_UNITS)
    return any(_find_factor(table, text) for table in tables)


def _find_factor(table: dict[float, str], unit: object) -> float | None:
    name = unicodedata.normalize("NFKC", str(unit)).strip().casefold()
    names = {name, name.removesuffix("s") if len(name) > 2 else name}
    return next((factor for factor, known in table.items() if names & set(known.split())), None)


def convert_treatment_time(
    value: float, unit: str | None, interval: float | None, name: str
) -> float:
    """Convert a treatment time to hours, or to frames if the frame `interval` is None."""
    if (factor := get_hours_per_unit(unit)) is None:
        return value * (interval or 1) if is_unit(unit or "") else value
    if interval is None:
        raise CellfateError(
            f"{name}: the treatment time is in {unit}, but the movie has no frame interval. "
            "Give one (--frame-interval), or give the treatment time in frames."
        )
    return value * factor
