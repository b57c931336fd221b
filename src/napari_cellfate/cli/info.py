"""`cellfate info`: the counts and the quality of a movie's tracks."""

import argparse
import json
from typing import TYPE_CHECKING

from napari_cellfate.cli.inputs import add_inputs, find_argument_sources
from napari_cellfate.cli.options import build_settings
from napari_cellfate.common.errors import format_list
from napari_cellfate.io.settings import ReadSettings

if TYPE_CHECKING:
    from napari_cellfate.movie.movie import Movie


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--json",
        action="store_true",
        help="Print only the counts: summed over the movies, with the frames of the longest",
    )


def run_command(arguments: argparse.Namespace) -> None:
    settings = build_settings(arguments, ReadSettings)
    counts: list[dict[str, int]] = []
    for source in find_argument_sources(arguments):
        for movie in source.read(settings):
            if not arguments.json:
                print(("\n" if counts else "") + "\n  ".join(_describe_movie(movie)))
            counts.append(movie.info())
    if arguments.json:
        totals = {name: sum(each[name] for each in counts) for name in counts[0]}
        totals |= {name: max(each[name] for each in counts) for name in ("frames", "ndim")}
        print(json.dumps(totals))


def _describe_movie(movie: Movie) -> list[str]:
    """Return the lines to print for `movie`: name, track quality, units, groups and notes."""
    from napari_cellfate.movie.quality import check_quality

    calibration = movie.calibration
    lengths = (
        "Positions are in µm" if calibration.length_unit == "µm" else "Positions are in pixels"
    )
    if calibration.pixel_size:
        lengths += f", at {' × '.join(f'{s:.4g}' for s in calibration.pixel_size[::-1])} µm a pixel"
    interval = calibration.frame_interval
    times = f"frames are {interval:.4g} h apart" if interval else "time is in frames"
    lines = [movie.name, *check_quality(movie).sentences(), f"{lengths}; {times}."]
    groups = {"Condition": movie.condition, "Replicate": movie.replicate}
    lines += [f"{title}: {value}." for title, value in groups.items() if value]
    if len(movie.measurements.columns):
        lines.append(f"Measurements: {format_list(movie.measurements.columns, 40)}.")
    return [*lines, *movie.notes]
