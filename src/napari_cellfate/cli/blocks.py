"""`cellfate blocks`: cell types from connectivity, or from a time-lapse's contacts."""

import argparse
from pathlib import Path

from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.graph.settings import CircuitSettings, ContactSettings
from napari_cellfate.cli.circuit_inputs import (
    add_circuit_arguments,
    get_circuit_paths,
    with_pairs_hidden,
)
from napari_cellfate.cli.options import add_settings, build_settings, get_explicit_options
from napari_cellfate.cli.running import add_output, add_scheduler, run_and_save
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.settings import ReadSettings

TRACKS = "typed-tracks.csv"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_circuit_arguments(parser)
    add_output(parser)
    parser.add_argument(
        "--synapses",
        type=Path,
        metavar="FILE",
        help="A table with each synapse's cell id and depth",
    )
    parser.add_argument(
        "--contacts",
        action="store_true",
        help=f"CELLS is a movie's tracks: type its cells by their contacts. With "
        f"--last-frame, {TRACKS} has the later frames' types, for `cellfate hazard --features "
        "type,neighbours:type`",
    )
    parser.add_argument(
        "--masks", type=Path, metavar="FILE", help="With --contacts: the movie's label masks"
    )
    add_scheduler(parser)
    add_settings(parser, BlockSettings, "Model")
    add_settings(parser, ContactSettings, "With --contacts: the graph")
    add_settings(parser, ReadSettings, "With --contacts: reading the tracks")


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.circuits.blocks.fit import fit_blocks
    from napari_cellfate.circuits.blocks.result import BlocksResult
    from napari_cellfate.cli.circuit_command import run_analysis

    if arguments.contacts:
        _fit_movie_contacts(arguments)
    elif (
        arguments.masks
        or get_explicit_options(arguments, ContactSettings)
        or get_explicit_options(arguments, ReadSettings)
    ):
        raise CellfateError(
            "Masks, frames and calibration concern a movie. Add --contacts, or leave them out."
        )
    else:
        run_analysis(arguments, BlocksResult, fit_blocks)


def _fit_movie_contacts(arguments: argparse.Namespace) -> None:
    from napari_cellfate.circuits.blocks.fit import fit_blocks
    from napari_cellfate.circuits.blocks.result import BlocksResult
    from napari_cellfate.circuits.contacts import contact_circuit, with_types
    from napari_cellfate.io.read import read_movie
    from napari_cellfate.io.tracks.to_table import track_table

    if arguments.edges or arguments.synapses:
        raise CellfateError("With --contacts, give one file of tracks, and no edges or synapses.")
    model = build_settings(arguments, BlockSettings)
    graph = build_settings(arguments, ContactSettings)
    truth = build_settings(arguments, CircuitSettings).truth
    movie = read_movie(
        arguments.cells, build_settings(arguments, ReadSettings), masks=arguments.masks
    )

    def fit_contacts(runner: Runner) -> BlocksResult:
        circuit = contact_circuit(movie, graph, runner, truth=truth)
        return fit_blocks(with_pairs_hidden(circuit, arguments), model, runner)

    def tabulate_typed_tracks(result: BlocksResult) -> object:
        later = result.summary["last_frame"] < movie.frames[-1]
        return track_table(with_types(movie, result)) if later else None

    inputs = [*get_circuit_paths(arguments), arguments.masks]
    run_and_save(arguments, BlocksResult, fit_contacts, inputs, {TRACKS: tabulate_typed_tracks})
