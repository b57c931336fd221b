"""The settings of a simulated colony."""

from typing import Literal

from napari_cellfate.common.settings import Settings, declare_option

Scenario = Literal[
    "constant",
    "time",
    "pulse",
    "exponential",
    "age",
    "top-hat",
    "short-top-hat",
    "gaussian-time",
    "hill",
]


class HiddenCauseSettings(Settings):
    """The unmeasured causes that a colony and a planned study can both have."""

    hidden_factor: float = declare_option(
        0.0, "The spread (SD of the log) of an unmeasured factor that each lineage inherits", ge=0
    )
    patches: float = declare_option(
        0.0, "The spread (SD of the log) of an unmeasured factor that differs between places", ge=0
    )
    patch_size: float = declare_option(
        120.0, "The typical width of those patches", unit="µm", gt=0, advanced=True
    )
    delay: float = declare_option(
        0.0, "The mean time from a cell's decision to its change of state", unit="h", ge=0
    )


class ColonySettings(HiddenCauseSettings):
    """The settings of `simulate_colony`.

    Every field is a keyword parameter, described by `cellfate simulate --help`. An invalid value
    raises `CellfateError`.
    """

    scenario: Scenario = declare_option("top-hat", "What drives the change from state 0 to state 1")
    strength: float = declare_option(1.0, "A factor on the scenario's rate", ge=0)
    founders: int = declare_option(200, "Cells in the dish at the start", ge=1, le=1_000_000)
    size: float = declare_option(1500.0, "The side of the field of view", unit="µm", gt=0)
    depth: float = declare_option(0.0, "The depth of the dish; 0 is a flat one", unit="µm", ge=0)
    surround: float = declare_option(
        0.0, "How far the dish extends, unseen, past each side of the field", unit="µm", ge=0
    )
    duration: float = declare_option(48.0, "The movie's length", unit="h", gt=0)
    onsets: int | None = declare_option(
        None, "End the movie early, once it shows this many onsets", ge=1
    )
    frame_interval: float = declare_option(0.25, "The time between frames", unit="h", gt=0)
    diffusion: float = declare_option(50.0, "The cells' diffusion coefficient", unit="µm²/h", ge=0)
    diameter: float = declare_option(
        0.0, "Cells nearer than this push each other apart", unit="µm", ge=0
    )
    cycle: float = declare_option(12.0, "The mean age at division", unit="h", gt=0)
    cycle_spread: float = declare_option(
        0.2, "The coefficient of variation of that age", gt=0, le=1
    )
    death_rate: float = declare_option(0.0, "The rate at which cells die", unit="1/h", ge=0)
    tracking_error: float = declare_option(
        0.0,
        "The fraction of cells whose track is swapped with their nearest neighbour's",
        ge=0,
        le=1,
    )
    signal: float = declare_option(
        0.0, "What each neighbour in state 1 adds to the scenario's rate", unit="1/h", ge=0
    )
    signal_radius: float = declare_option(50.0, "How far that signal reaches", unit="µm", gt=0)
    seed: int = declare_option(0, "The random seed", ge=0)


class PlanSettings(HiddenCauseSettings):
    """The settings of `plan_study`.

    Every field is a keyword parameter, described by `cellfate plan --help`. An invalid value raises
    `CellfateError`.
    """

    feature: Literal["density", "state-neighbours"] = declare_option(
        "density", "Whether all neighbours have the effect, or those that have changed state"
    )
    effect: float = declare_option(
        0.001, "What each neighbour within the radius adds to the rate", unit="1/h", gt=0
    )
    radius: float = declare_option(70.0, "How far neighbours act", unit="µm", gt=0)
    baseline: float = declare_option(0.01, "The rate without neighbours", unit="1/h", ge=0)
    tracking_error: float = declare_option(
        0.02, "The fraction of cells whose track is swapped with a neighbour's", ge=0, le=1
    )
    founders: int = declare_option(40, "Cells in each movie at its start", ge=2, le=5000)
    size: float = declare_option(700.0, "The side of the field of view", unit="µm", gt=0)
    duration: float = declare_option(48.0, "Each movie's length", unit="h", gt=0)
    frame_interval: float = declare_option(
        1.0, "The time between frames", unit="h", gt=0, advanced=True
    )
    cycle: float = declare_option(16.0, "The mean age at division", unit="h", gt=0, advanced=True)
    diffusion: float = declare_option(
        50.0, "The cells' diffusion", unit="µm²/h", ge=0, advanced=True
    )
    power: float = declare_option(
        0.8, "The target probability of detecting the effect", gt=0, lt=1, advanced=True
    )
    runs: int = declare_option(
        8, "Simulated studies near the required size", ge=5, le=1000, advanced=True
    )
    most_movies: int = declare_option(64, "The largest study to try", ge=1, le=512, advanced=True)
    seed: int = declare_option(0, "The random seed", ge=0, advanced=True)
