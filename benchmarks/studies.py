"""Run a simulation study: many seeded trials for each row, summarised on one line."""

import argparse
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

type Trial = Callable[[int], dict[str, float]]
"""Maps a seed to scores. A score whose name starts with "median" is summarised by its median."""


def create_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sets", type=int, default=100, help="Data sets for each row")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", default="", help="A pattern that the rows' names must match")
    return parser


def run_study(trials: Mapping[str, Trial], arguments: argparse.Namespace) -> None:
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.sets)
    with ProcessPoolExecutor(arguments.workers) as pool:
        for row, trial in trials.items():
            if re.search(arguments.only, row):
                scores = (
                    pd.DataFrame(pool.map(trial, seeds)).astype(float).dropna(axis=1, how="all")
                )
                parts = (
                    f"{name} {values.median() if name.startswith('median') else values.mean():.4g}"
                    for name, values in scores.items()
                )
                print(f"{row}: {'; '.join(parts)}", flush=True)
