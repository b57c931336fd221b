"""How well the fit of all transitions finds timers, and how well a fit predicts new movies.

python -m benchmarks.process_study [--sets 50] [--workers 2] [--only TEXT]
"""

import time
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

import napari_cellfate as cf
from benchmarks.studies import create_parser, run_study
from napari_cellfate.hazard.fit import grade_candidates
from napari_cellfate.simulate.scenarios import SCENARIOS, Population

STEPS = {
    ("G1", "S"): {"to_state": "S"},
    ("S", "G2"): {"to_state": "G2"},
    ("G2", "division"): {"event": "division"},
}
FEW_RESAMPLES = {"resamples": 10, "folds": 3}
"""Neither the evidence nor the predicted rates depend on the resamples."""
FOUNDER_COUNT, FRAME_COUNT, FIELD_SIZE = 50, 90, 800
COLONY = {"founders": 400, "size": 2100, "frame_interval": 1, "duration": 48}
HORIZON = 4
CAUSES = {
    "top hat": {"scenario": "top-hat"},
    "Gaussian plus time": {"scenario": "gaussian-time"},
    "top hat and patches": {"scenario": "top-hat", "patches": 0.7},
}


def simulate_cycle(seed: int) -> tuple[cf.Movie, Counter[tuple[str, str]]]:
    """Return a movie in which G1 and G2 are timers and S is memoryless, with its true counts."""
    rng, rows, counts = np.random.default_rng(seed), [], Counter[tuple[str, str]]()
    pending = [
        (-rng.integers(30), None, rng.uniform(0, FIELD_SIZE, 2)) for _ in range(FOUNDER_COUNT)
    ]
    for track, (birth, mother, position) in enumerate(pending, 1):
        lengths = np.ceil([rng.gamma(8, 1.5), rng.exponential(10), rng.gamma(8, 1)]).astype(int)
        phases = np.repeat(["G1", "S", "G2"], lengths)
        path = position + rng.normal(0, 4, (len(phases), 2)).cumsum(axis=0)
        path = FIELD_SIZE - np.abs(path % (2 * FIELD_SIZE) - FIELD_SIZE)
        frames, ends = birth + np.arange(len(phases)), birth + lengths.cumsum()
        seen = np.flatnonzero((frames >= 0) & (frames < FRAME_COUNT))
        rows += [(frames[i], track, mother, *path[i], phases[i]) for i in seen]
        counts.update(step for step, end in zip(STEPS, ends, strict=True) if 0 < end < FRAME_COUNT)
        if ends[-1] < FRAME_COUNT:
            pending += [(ends[-1], track if len(seen) else None, path[-1])] * 2
    columns = ["frame", "track_id", "parent_id", "x", "y", "phase"]
    return cf.movie_from_tracks(pd.DataFrame(rows, columns=columns)), counts


def run_cycle_trial(seed: int) -> dict[str, float]:
    """Select each step's features, with the default candidates and hidden causes."""
    (movie, counts), runner = simulate_cycle(seed), cf.Runner(threads=1)
    common = cf.HazardSettings(state="phase", border=0)
    steps = [common.replace(from_state=step[0], **event) for step, event in STEPS.items()]
    evidence = [grade_candidates([movie], settings, runner) for settings in steps]
    selected = [[name for name in each if each[name].grade == "strong"] for each in evidence]
    # The default recent- features would leave out the divisions of the first frames.
    events = [cf.count_events(movie, s.replace(features=["state-age"]), runner)[1] for s in steps]
    return {
        "events per step": np.mean(events),
        "counts exact": events == [counts[step] for step in STEPS],
        "state-age for exactly the timers": ["state-age" in s for s in selected] == [1, 0, 1],
        **{f"in {a}": "state-age" in s for (a, _), s in zip(STEPS, selected, strict=True)},
        "and no other feature": selected == [["state-age"], [], ["state-age"]],
    }


def run_cost_trial(seed: int) -> dict[str, float]:
    """Compare the CPU time of all transitions with that of the same fits run singly."""
    movie, runner = simulate_cycle(seed)[0], cf.Runner(threads=1)
    fit_all = partial(cf.fit_transitions, movie, cf.HazardSettings(state="phase"), runner)
    fits, start = fit_all().parts.values(), time.process_time()
    fit_all()
    middle = time.process_time()
    for fit in fits:
        cf.fit_hazard(movie, fit.settings, runner)
    return {"median CPU time, together / singly": (middle - start) / (time.process_time() - middle)}


def find_outcomes(movie: cf.Movie, horizon: int) -> np.ndarray:
    """Return the fraction of each detection's descendants in state 1 after `horizon` frames."""
    outcome, later = movie.measurements["state"].to_numpy(float), movie.previous >= 0
    successor_counts = np.bincount(movie.previous[later], minlength=len(outcome))
    for _ in range(horizon):
        sums = np.bincount(movie.previous[later], outcome[later], len(outcome))
        outcome = sums / np.where(successor_counts, successor_counts, np.nan)
    return outcome


def run_prediction_trial(causes: dict[str, object], seed: int) -> dict[str, float]:
    """Fit one movie with the defaults, and predict another."""
    runner, rate = cf.Runner(threads=1), SCENARIOS[str(causes["scenario"])]
    training = cf.simulate_colony(cf.ColonySettings(**COLONY, **causes, seed=2 * seed), runner)
    fit = cf.fit_hazard(
        training, cf.HazardSettings(state="state", border=0, **FEW_RESAMPLES), runner
    )
    rates, halved_rates = [], []

    def record_rate(cells: Population) -> np.ndarray | float:
        # The rates are linear in the neighbours, so halving them halves that part of the rate.
        alone = rate(Population(cells.time, cells.age[:1], cells.positions[:1], cells.state[:1]))
        halved_rates.append(((rate(cells) + np.squeeze(alone)) / 2)[cells.state == 0])
        rates.append(np.broadcast_to(rate(cells), len(cells.state))[cells.state == 0])
        return rate(cells)

    movie = cf.simulate_colony(
        cf.ColonySettings(**COLONY, **causes, seed=2 * seed + 1), runner, record_rate
    )
    scores = {"events fitted": fit.summary["events"]}
    for horizon in (1, HORIZON):
        result = cf.predict_events(fit, movie, cf.PredictionSettings(horizon=horizon), runner)
        predicted, observed = result.get_detection_values(0), find_outcomes(movie, horizon)
        known = np.isfinite(predicted + observed)
        slope = np.polyfit(predicted[known], observed[known], 1)[0]
        scores[f"slope at {horizon} h"] = slope
        scores[f"observed / predicted at {horizon} h"] = (
            observed[known].sum() / predicted[known].sum()
        )
    scores[f"slope at {HORIZON} h from 0.9 to 1.1"] = 0.9 <= slope <= 1.1
    halved = cf.predict_events(fit, movie, cf.PredictionSettings(scale=("density=0.5",)), runner)
    # The simulator draws no outcome in the last frame.
    predicted_rate = halved.predictions.query("frame < frame.max()")["rate"].mean()
    ratio = predicted_rate / np.concatenate(halved_rates[: movie.frames[-1]]).mean()
    if "patches" in causes:
        # The simulator applies the patches after `rate`, so the events give their mean factor.
        event_count = cf.count_events(movie, cf.HazardSettings(state="state", border=0), runner)[1]
        ratio *= -np.expm1(-np.concatenate(rates[: movie.frames[-1]])).sum() / event_count
    return scores | {"halved, predicted / true": ratio, "within 15%": abs(ratio - 1) <= 0.15}


def main() -> None:
    parser = create_parser(__doc__)
    parser.set_defaults(sets=50)
    trials = {"cycle": run_cycle_trial, "cost": run_cost_trial}
    trials |= {f"predict, {name}": partial(run_prediction_trial, c) for name, c in CAUSES.items()}
    run_study(trials, parser.parse_args())


if __name__ == "__main__":
    main()
