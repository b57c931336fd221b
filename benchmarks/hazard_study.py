"""How often the default hazard analysis is right, on simulated data with a known truth.

python -m benchmarks.hazard_study [--sets 100] [--workers 2] [--only TEXT] [--paper]
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

import napari_cellfate as cf
from benchmarks.studies import create_parser, run_study
from benchmarks.study_fit import NEIGHBOURS, SERIAL, fit_study
from napari_cellfate.hazard.inference.contrasts import build_contrast_table
from napari_cellfate.hazard.inference.effects import build_coefficient_table, build_kernel_table
from napari_cellfate.simulate.scenarios import evaluate_gaussian_kernel

COLONY = {
    "founders": 800,
    "size": 3500,
    "cycle": 24,
    "diffusion": 25,
    "frame_interval": 1,
    "duration": 200,
    "onsets": 2000,
}
FAST = {"founders": 400, "size": 2100, "cycle": 12, "diffusion": 50}
SMALL = {"onsets": None, "size": 1000, "duration": 60}
FEW = {"onsets": 100, "founders": 50, "size": 900}
KERNELS = {
    "top-hat": lambda r: 0.0025 * (r <= 70),
    "short-top-hat": lambda r: 0.005 * (r <= 40),
    "gaussian-time": evaluate_gaussian_kernel,
}
WEIGHTS = {
    "constant": {"baseline": 0.01},
    "time": {"time": 3e-4},
    "age": {"age": 0.003},
    "top-hat": {"density": 0.0025},
    "short-top-hat": {"density": 0.005},
    "gaussian-time": {"time": 3e-4},
}


@dataclass(frozen=True)
class Case:
    name: str
    scenario: str
    truth: tuple[str, ...]
    colony: dict = field(default_factory=dict)
    event: str = "state"
    movies: str = ""
    """"confounded": denser movies have higher rates. "conditions": they differ at random.
    "control": every other one has a quarter of the rate."""
    paper: bool = False

    @property
    def exact_model(self) -> bool:
        faults = {"tracking_error", "hidden_factor"} & set(self.colony)
        return self.scenario in WEIGHTS and self.event == "state" and not faults and not self.movies


BOTH = ("time", "density")
CASES = [
    Case("Constant", "constant", ()),
    Case("Linear in time", "time", ("time",)),
    Case("Linear in age", "age", ("age",)),
    Case("Top hat", "top-hat", ("density",), paper=True),
    Case("Short top hat", "short-top-hat", ("density",)),
    Case("Gaussian plus time", "gaussian-time", BOTH, paper=True),
    Case("Hill", "hill", ("density",)),
    Case("Top hat, 1,000 onsets", "top-hat", ("density",), {"onsets": 1000}, paper=True),
    Case("Gaussian plus time, 1,000 onsets", "gaussian-time", BOTH, {"onsets": 1000}, paper=True),
    Case("Linear in time, fast growth", "time", ("time",), FAST),
    Case("Gaussian plus time, fast growth", "gaussian-time", BOTH, FAST),
    Case("Pulse in time", "pulse", ("time",), {"founders": 1300, "duration": 72}),
    Case("Exponential in time", "exponential", ("time",)),
    Case("Division by age", "constant", ("age",), {"duration": 44, "onsets": None}, "division"),
    Case("Movies differ in seeding and rate", "constant", (), SMALL, movies="confounded"),
    Case("Top hat, and weaker controls", "top-hat", ("density",), SMALL, movies="control"),
    Case("Linear in time, and weaker controls", "time", ("time",), SMALL, movies="control"),
    Case("Conditions without effect", "constant", (), SMALL, movies="conditions"),
    Case(
        "Cells walk out of view",
        "constant",
        (),
        {**SMALL, "founders": 1600, "surround": 300, "diffusion": 200, "death_rate": 0.02},
        "disappearance",
    ),
    Case("Constant, 100 onsets", "constant", (), FEW),
    Case("Exponential in time, 100 onsets", "exponential", ("time",), FEW),
    Case("Hidden inherited factor", "constant", (), {"hidden_factor": 1.0}),
    *(
        Case(f"{name}, {fraction:.0%} mistracked", scenario, (truth,), {"tracking_error": fraction})
        for name, scenario, truth in (
            ("Linear in time", "time", "time"),
            ("Top hat", "top-hat", "density"),
        )
        for fraction in (0.01, 0.05, 0.1)
    ),
]


def simulate_movies(case: Case, seed: int, runner: cf.Runner) -> list[cf.Movie]:
    settings = cf.ColonySettings(**COLONY | case.colony, scenario=case.scenario, seed=seed)
    if not case.movies:
        return [cf.simulate_colony(settings, runner)]
    rng, movies = np.random.default_rng(seed), []
    for index in range(8):
        seeding, strength = rng.lognormal(0, 0.4, 2)
        changes = {"founders": round(150 * seeding), "seed": int(rng.integers(2**32))}
        strengths = {"confounded": seeding, "control": 0.25 ** (index % 2)}
        changes["strength"] = strengths.get(case.movies, strength)
        movie = cf.simulate_colony(settings.replace(**changes), runner)
        condition = ("control", "drug")[index % 2] if case.movies == "conditions" else None
        movies.append(replace(movie, name=str(index), condition=condition))
    return movies


def get_fitted_and_true_kernel(
    kernel: pd.DataFrame, scenario: str
) -> tuple[pd.DataFrame, np.ndarray]:
    rings = kernel.query("feature == 'density'")
    radii = np.linspace(rings["r_inner"], rings["r_outer"], 401)[1::2]
    return rings, (KERNELS[scenario](radii) * radii).sum(axis=0) / radii.sum(axis=0)


def run_trial(case: Case, with_paper: bool, seed: int) -> dict[str, float]:
    movies = simulate_movies(case, seed, SERIAL)
    settings = cf.HazardSettings(state="state" if case.event == "state" else None, event=case.event)
    fit = fit_study(movies, settings, case.exact_model or case.movies == "conditions")
    selected, truth = fit.selected, set(case.truth)
    scores = {
        "events fitted": fit.summary["events"],
        "exactly right": selected == truth,
        "true found": truth <= selected if truth else np.nan,
        "false neighbour": bool(selected & NEIGHBOURS - truth),
        "delay reported": fit.summary["marker_delay"] > 0,
        "random effect kept": fit.summary["spatial_sd"] + fit.summary["lineage_sd"] > 0,
    }
    if case.movies == "conditions":
        scores["condition found"] = build_contrast_table(fit.model)["p"].iloc[0] < 0.05
    if case.exact_model:
        true = pd.Series(WEIGHTS[case.scenario])
        fitted = build_coefficient_table(fit.model).set_index("feature").loc[true.index]
        scores["weight covered"] = true.between(fitted["low"], fitted["high"]).mean()
    if case.exact_model and case.scenario in KERNELS:
        rings, true = get_fitted_and_true_kernel(build_kernel_table(fit.model), case.scenario)
        covered = (rings["low"] <= true) & (true <= rings["high"])
        scores["rings covered"] = covered[true > 0.01 * true.max()].mean()
        scores["kernel MSE"] = 1e6 * np.mean((rings["weight"] - true) ** 2)
    if case.paper and with_paper:
        paper = cf.fit_hazard(movies, settings.replace(method="paper"), SERIAL)
        rings, true = get_fitted_and_true_kernel(paper.kernel, case.scenario)
        scores["paper's MSE"] = 1e6 * np.mean((rings["weight"] - true) ** 2)
    return scores


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--paper", action="store_true", help="Also run the paper's procedure")
    arguments = parser.parse_args()
    trials = {case.name: partial(run_trial, case, arguments.paper) for case in CASES}
    run_study(trials, arguments)


if __name__ == "__main__":
    main()
