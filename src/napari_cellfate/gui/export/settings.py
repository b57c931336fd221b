"""The settings of an exported movie or lineage tree."""

from typing import Literal

from napari_cellfate.common.settings import Settings, declare_option


class VideoSettings(Settings):
    """The frame range, speed, size and contents of an exported movie.

    Parameters
    ----------
    first_frame, last_frame : int, optional
        The inclusive range of frames. The defaults are the first and last tracked frames.
    frames_per_second : int
        The playback speed, from 1 to 50.
    width : int
        The width in pixels, from 320 to 3,840. An odd width is rounded down.
    cell_style : {"filled", "outlines", "hidden"}
        How the masks are drawn, or the points where there are no masks.
    events : bool
        Whether to mark changes of state, divisions and track ends.
    """

    first_frame: int | None = declare_option(None, "The first frame to include", ge=0)
    last_frame: int | None = declare_option(None, "The last frame to include", ge=0)
    frames_per_second: int = declare_option(10, "The playback speed", ge=1, le=50)
    width: int = declare_option(960, "The width of the movie", unit="pixels", ge=320, le=3840)
    cell_style: Literal["filled", "outlines", "hidden"] = declare_option(
        "filled", "How the cells are drawn over the image", label="cells"
    )
    events: bool = declare_option(
        True, "Mark changes of state, divisions and track ends", label="mark events"
    )


class TreeSettings(Settings):
    """The lineages, size and font size of an exported lineage tree."""

    lineages: Literal["in view", "selected", "all"] = declare_option(
        "in view", "The lineages to draw, each in full"
    )
    width: float = declare_option(85, "The width of the figure", unit="mm", ge=40, le=1000)
    height: float | None = declare_option(
        None, "The height; by default it follows the number of branches", unit="mm", ge=30, le=2000
    )
    font_size: float = declare_option(7, "The size of all text", unit="pt", ge=4, le=36)
