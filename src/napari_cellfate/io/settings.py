"""The options of the readers."""

from typing import Any, Literal

from napari_cellfate.common.settings import Settings, declare_option

CALIBRATION_BOUNDS: dict[str, Any] = {"gt": 0, "lt": 1e6}
NO_COLUMN = "none"


def _declare_column(content: str) -> str | None:
    return declare_option(None, f"The table's column that holds {content}", advanced=True)


class ReadSettings(Settings):
    """Options for reading tracks. A field that is None takes its value from the file.

    Each ``*_column`` field is a column name in any letter case, or "none" if there is none.

    Parameters
    ----------
    pixel_size, z_step : float, optional
        The width of a pixel and the distance between slices, in µm.
    frame_interval : float, optional
        The time between frames, in hours.
    position_unit : {"px", "um"}, optional
        The unit of a table's positions.
    time_unit : {"s", "min", "h"}, optional
        The unit of a table's time column.
    frame_step : int, optional
        The difference in the frame column between consecutive images.
    frame_column, time_column, track_column, parent_column : str, optional
        The columns of the frame number, the time, the track id and the parent's track id.
    x_column, y_column, z_column : str, optional
        The columns of the position.
    movie_column : str, optional
        The column that identifies the movie, or several separated by commas.
    ending_column : str, optional
        A column that marks dead or lost cells, by a flag or by words such as "dead".
    exclude_column : str, optional
        A flag for cells that count as neighbours but are never at risk.
    sheet : str, optional
        The sheet of an Excel file.
    image_axes : str, optional
        The order of the image's axes, such as "TZYX".

    Raises
    ------
    CellfateError
        If a value has the wrong type or is out of range.
    """

    pixel_size: float | None = declare_option(
        None, "The width of a pixel; replaces the file's", unit="µm", **CALIBRATION_BOUNDS
    )
    z_step: float | None = declare_option(
        None,
        "The distance between slices, in 3D; replaces the file's",
        unit="µm",
        **CALIBRATION_BOUNDS,
    )
    frame_interval: float | None = declare_option(
        None, "The time between frames; replaces the file's", unit="h", **CALIBRATION_BOUNDS
    )
    position_unit: Literal["px", "um"] | None = declare_option(
        None, "The unit of a table's positions, where its header gives none", advanced=True
    )
    time_unit: Literal["s", "min", "h"] | None = declare_option(
        None, "The unit of a table's time column, where its header gives none", advanced=True
    )
    frame_step: int | None = declare_option(
        None, "The difference in the frame column between consecutive images", advanced=True, ge=1
    )
    frame_column: str | None = _declare_column("the frame number")
    time_column: str | None = _declare_column("the time; it can stand in for the frame")
    track_column: str | None = _declare_column("the track's id")
    parent_column: str | None = _declare_column("the id of the mother's track")
    x_column: str | None = _declare_column("x")
    y_column: str | None = _declare_column("y")
    z_column: str | None = _declare_column("z")
    movie_column: str | None = _declare_column("the movie's name; separate several with commas")
    ending_column: str | None = _declare_column("a flag or a word for dead or lost cells")
    exclude_column: str | None = _declare_column("a flag for cells that are never at risk")
    sheet: str | None = declare_option(None, "The sheet of an Excel file to read", advanced=True)
    image_axes: str | None = declare_option(
        None, "The order of the image's axes, such as TZYX, if the file has it wrong", advanced=True
    )


def is_column_name(value: str | None) -> bool:
    """Return whether the `value` of a column setting is neither unset nor "none"."""
    return bool(value) and str(value).casefold() != NO_COLUMN
