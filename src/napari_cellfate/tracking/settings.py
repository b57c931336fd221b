"""The settings of the linker."""

from napari_cellfate.common.settings import Settings, declare_option


class LinkSettings(Settings):
    """The settings of `link_masks`, whose other parameters are estimated from the movie.

    Parameters
    ----------
    max_gap : int, default 2
        The number of consecutive frames for which a cell's mask may be missing.
    """

    max_gap: int = declare_option(
        2, "The longest time for which a cell's mask may be missing", unit="frames", ge=0, le=10
    )
