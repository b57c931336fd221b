"""The settings of a description of the states."""

from napari_cellfate.common.settings import declare_option
from napari_cellfate.features.settings import FeatureSettings


class DescriptionSettings(FeatureSettings):
    """The settings of `describe_states`: the states, and what is aligned to the events.

    Every field is a keyword parameter, described by `cellfate describe --help`. An invalid value
    raises `CellfateError`.
    """

    features: tuple[str, ...] | None = declare_option(
        None,
        "The features or measurements whose means are aligned to each event; by default the "
        "markers, or else density",
        label="align",
    )
    span: int = declare_option(
        10, "How far the aligned means reach before and after an event", unit="frames", ge=1, le=500
    )
    seed: int = declare_option(0, "The random seed for matching cells", ge=0, advanced=True)
