"""Power analysis by simulating and fitting studies, whose size converges on the required one."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.result import Result
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.specification import TooFewEvents
from napari_cellfate.hazard.fit import grade_candidates
from napari_cellfate.hazard.glm.solver import NotConverged
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.power_curve import MARGIN_OFFSET, PowerCurve
from napari_cellfate.simulate.scenarios import Population
from napari_cellfate.simulate.settings import ColonySettings, PlanSettings

STUDIES_PER_BATCH = 2
MAX_SIZE_STEP = 4
"""The largest factor by which the number of movies grows between batches."""
NEAR_SIZE_RATIO = 2.0
"""The final power curve is fitted to the studies within this factor of the required size."""


@dataclass(frozen=True, eq=False)
class PlanResult(Result[PlanSettings]):
    """The result of `plan_study`.

    Attributes
    ----------
    settings : PlanSettings
        The settings of the run.
    summary : dict
        The required `movies` and `onsets`, which are None if `most_movies` are too few, and the
        95% `movies_interval`.
    tables : dict of str to pandas.DataFrame
        `power` has one row for each simulated size, and for the required size.
    """

    kind = "plan"
    title = "Study plan"
    settings_type = PlanSettings
    exported = reported = ("power",)

    def sentences(self) -> list[str]:
        """Return the required study size and its estimated power, as sentences."""
        settings, table = self.settings, self.tables["power"]
        row = table[table["movies"] == (self.summary["movies"] or table["movies"].max())].iloc[0]
        study = f"{row['movies']:.0f} movie{'s' * bool(row['movies'] > 1)}"
        if interval := self.summary.get("movies_interval"):
            study += f" (95% interval {interval[0]:,} to {interval[1]:,})"
        effect = f"{settings.effect:g} onsets per hour {_describe_neighbours(settings)}"
        verdict = "You need about" if self.summary["movies"] else "It is not enough to have"
        return [
            f"{verdict} {row['onsets']:,.0f} onsets, in {study}, to find an effect of {effect}, "
            f"with {settings.tracking_error:.0%} of cells mistracked.",
            f"A study of that size finds it with a probability of {row['power']:.0%} "
            f"(95% interval {row['low']:.0%} to {row['high']:.0%}).",
            "Real cells differ in ways that the simulation lacks, so take this as a lower bound.",
        ]

    def methods(self) -> str:
        """Return a methods paragraph that describes the simulation."""
        settings = self.settings
        patches = f"patches of log SD {settings.patches:g}, {settings.patch_size:g} µm wide"
        causes = {
            f"an inherited factor of log SD {settings.hidden_factor:g}": settings.hidden_factor,
            patches: settings.patches,
            f"a marker delay of {settings.delay:g} h": settings.delay,
        }
        hidden = " and ".join(text for text, size in causes.items() if size)
        return (
            f"{self.tables['power']['runs'].sum()} studies were simulated: diffusing, "
            f"dividing cells that change state at {settings.baseline:g} per hour, plus "
            f"{settings.effect:g} {_describe_neighbours(settings)}{hidden and f', with {hidden}'}. "
            f"Each was analysed with the default hazard settings. The test score of "
            f"{settings.feature} was regressed on the square root of the number of movies, and "
            "the power was the probability that a normal score gave strong evidence. The required "
            f"size was the smallest with a power of {settings.power:.0%}."
        )


def _describe_neighbours(settings: PlanSettings) -> str:
    kind = "neighbour" if settings.feature == "density" else "changed neighbour"
    return f"for each {kind} within {settings.radius:g} µm"


def plan_study(settings: PlanSettings | None = None, runner: Runner | None = None) -> PlanResult:
    """Estimate the number of movies and onsets needed to detect a neighbour effect.

    Parameters
    ----------
    settings : PlanSettings, optional
        The expected effect, the movies and the target power.
    runner : Runner, optional
        Reports progress, allows cancellation and runs the studies in parallel.

    Returns
    -------
    PlanResult
        The required size, and the power at each simulated size.

    Raises
    ------
    CellfateError
        If a simulated movie exceeds the simulator's limits.
    """
    settings, runner = settings or PlanSettings(), runner or Runner()
    studies, curve = _search_sizes(settings, runner)
    required, *interval = curve.estimate_movie_count(settings.power)
    onsets_per_movie = studies["onsets"].sum() / studies["movies"].sum()
    sizes = sorted({*studies["movies"], min(required, settings.most_movies)})
    table = pd.DataFrame(
        [(m, round(m * onsets_per_movie), *curve.estimate_power(m)) for m in sizes],
        columns=["movies", "onsets", "power", "low", "high"],
    )
    table["runs"] = [int((studies["movies"] == size).sum()) for size in sizes]
    summary: dict[str, Any] = dict.fromkeys(("movies", "onsets"))
    if required <= settings.most_movies:
        onsets = round(required * onsets_per_movie)
        summary = {"movies": required, "onsets": onsets, "movies_interval": interval}
    return PlanResult(settings, summary, {"power": table}, "")


def _search_sizes(settings: PlanSettings, runner: Runner) -> tuple[pd.DataFrame, PowerCurve]:
    """Simulate studies until `settings.runs` are near the required size, and fit their curve.

    Returns each study's `movies`, `onsets` and `margin`, and the curve.
    """
    rows: list[tuple[int, int, float]] = []
    movie_count = 1
    while True:
        job = partial(_simulate_study, settings, movie_count, runner.create_job_runner())
        label = f"Simulating studies of {movie_count} movie{'s' * (movie_count > 1)}"
        batch = runner.map(job, range(len(rows), len(rows) + STUDIES_PER_BATCH), label)
        rows += [(movie_count, *result) for result in batch]
        sizes, _, margins = np.transpose(rows)
        target = min(
            PowerCurve.from_margins(sizes, margins).estimate_movie_count(settings.power)[0],
            settings.most_movies,
        )
        is_near = np.abs(np.log(sizes / target)) <= np.log(NEAR_SIZE_RATIO)
        if is_near.sum() >= settings.runs and (
            target < settings.most_movies or movie_count == target
        ):
            curve = PowerCurve.from_margins(sizes[is_near], margins[is_near])
            return pd.DataFrame(rows, columns=["movies", "onsets", "margin"]), curve
        movie_count = min(target, MAX_SIZE_STEP * movie_count)


def _compute_rate(settings: PlanSettings, cells: Population) -> np.ndarray:
    count = (
        cells.count_neighbours if settings.feature == "density" else cells.count_changed_neighbours
    )
    return settings.baseline + settings.effect * count(settings.radius)


def _simulate_study(
    settings: PlanSettings, movie_count: int, runner: Runner, run: int
) -> tuple[int, float]:
    """Simulate and fit one study; return its onset count and the feature's `Evidence.margin`."""
    shared = {name: value for name, value in settings if name in ColonySettings.model_fields}
    seeds = np.random.default_rng([settings.seed, run]).integers(2**32, size=movie_count)
    # The tissue goes on past the field, as it usually does.
    surround = min(settings.radius, settings.size)
    shared |= {"surround": surround}
    shared["founders"] = round(settings.founders * (1 + 2 * surround / settings.size) ** 2)
    movies = [
        simulate_colony(
            ColonySettings(**shared).replace(seed=int(seed)),
            runner,
            partial(_compute_rate, settings),
        )
        for seed in seeds
    ]
    state = [(movie.measurements["state"].to_numpy(), movie.previous) for movie in movies]
    onsets = sum(len(np.unique(p[(p >= 0) & (s > s[p])])) for s, p in state)
    try:
        evidence = grade_candidates(movies, HazardSettings(state="state"), runner)
    except TooFewEvents, NotConverged:
        evidence = {}
    found = evidence.get(settings.feature)
    return onsets, found.margin if found else -MARGIN_OFFSET
