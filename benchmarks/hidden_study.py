"""How often the default hazard analysis is right in tissues with hidden causes.

python -m benchmarks.hidden_study [--sets 100] [--workers 2] [--only TEXT]
"""

from dataclasses import replace
from functools import partial

import numpy as np

import napari_cellfate as cf
from benchmarks.studies import create_parser, run_study
from benchmarks.study_fit import NEIGHBOURS, SERIAL, fit_study
from benchmarks.tissues import DENSE, SPARSE, Causes, Tissue, simulate_tissue
from napari_cellfate.hazard.inference.effects import build_coefficient_table

SIGNAL = Causes(baseline=0.008, signal=0.0042)
"""The plain model finds this with a z near 8 over ten rings, and near 11 at the true radius."""
WEAK_SIGNAL = Causes(signal=0.003)
DENSITY = {SPARSE: Causes(baseline=0.002, density=0.004), DENSE: Causes(-0.016, density=0.004)}
PLAIN_TRIALS = 20
"""The plain model is fitted to this many data sets of a row with signalling, to report its z."""


def list_rows(tissue: Tissue) -> dict[str, Causes]:
    delays = {"a quarter": 0.25, "half": 0.5, "the whole": 1.0}
    return {
        "patches": Causes(patches=True),
        "gradient": Causes(gradient=True),
        "trait": Causes(trait=True),
        "late marker": Causes(delay=15),
        "all three": Causes(patches=True, trait=True, delay=15),
        "signalling": SIGNAL,
        "signalling and patches": replace(SIGNAL, patches=True),
        **{
            f"density, delayed {name} of a cycle": replace(DENSITY[tissue], delay=k * tissue.cycle)
            for name, k in delays.items()
        },
        "weak signalling": WEAK_SIGNAL,
    }


def compute_plain_score(movie: cf.Movie, tissue: Tissue) -> float:
    """Return z for the changed neighbours within the true radius, without hidden causes."""
    plain = {"random_effects": "none", "marker_delay": 0, "selection": False}
    settings = cf.HazardSettings(state="state", ring_width=tissue.radius, rings=1, **plain)
    effect = cf.fit_hazard(movie, settings, SERIAL).coefficients.set_index("feature")
    weight, low, high = effect.loc["state-neighbours", ["weight", "low", "high"]]
    return weight * 2 * 1.96 / (high - low)


def run_trial(tissue: Tissue, causes: Causes, seed: int) -> dict[str, float]:
    movie = simulate_tissue(tissue, causes, seed)
    weights = {"density": causes.density, "state-neighbours": causes.signal}
    truth = {name: weight for name, weight in weights.items() if weight}
    fit = fit_study([movie], cf.HazardSettings(state="state"), bool(truth))
    summary, selected = fit.summary, fit.selected
    state = movie.measurements["state"].to_numpy()
    scores = {
        "onsets": np.sum((movie.previous >= 0) & (state > state[movie.previous])),
        "events fitted": summary["events"],
        "false neighbour": bool(selected & NEIGHBOURS - truth.keys()),
        "false time or age": bool(selected & {"time", "age"}),
        "field kept": summary["spatial_sd"] > 0,
        "inherited kept": summary["lineage_sd"] > 0,
        "delay reported": summary["marker_delay"] > 0,
    }
    if causes.delay:
        low, high = summary.get("marker_delay_interval") or (0, 0)
        scores["median delay ratio"] = summary["marker_delay"] / causes.delay
        scores["delay covered"] = low <= causes.delay <= high
    for name, weight in truth.items():
        effect = build_coefficient_table(fit.model).set_index("feature").loc[name]
        scores["true found"] = name in selected
        scores["median weight ratio"] = effect["weight"] / weight
        # Patches multiply the rate by cosh(0.7) on average, so the weight has no one true value.
        scores["weight covered"] = (
            np.nan if causes.patches else effect["low"] <= weight <= effect["high"]
        )
    if causes.signal and seed % 100 < PLAIN_TRIALS:
        scores["median plain z"] = compute_plain_score(movie, tissue)
    return scores


def main() -> None:
    trials = {
        f"{label}, {name}": partial(run_trial, tissue, causes)
        for label, tissue in (("Sparse", SPARSE), ("Dense", DENSE))
        for name, causes in list_rows(tissue).items()
    }
    run_study(trials, create_parser(__doc__).parse_args())


if __name__ == "__main__":
    main()
