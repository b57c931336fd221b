"""The `cellfate features` command."""

import argparse

from napari_cellfate.cli.inputs import add_inputs, find_argument_sources
from napari_cellfate.cli.marker import add_marker_options, build_preparation
from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.cli.running import add_output, open_runner
from napari_cellfate.features.settings import FeatureSettings
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.io.settings import ReadSettings


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_output(parser, "FILE")
    add_settings(parser, HazardSettings, "features", skip=FIT_FIELDS | IGNORED_FIELDS)
    # These are accepted so that one list of options works for this command and `hazard`.
    add_settings(
        parser,
        HazardSettings,
        "accepted, but used only by hazard",
        skip=FIT_FIELDS | FEATURE_FIELDS,
    )
    add_marker_options(parser)


FEATURE_FIELDS = set(FeatureSettings.model_fields)
IGNORED_FIELDS = {
    "event",
    "from_state",
    "link",
    "per_frame_baseline",
    "selection",
    "random_effects",
    "marker_delay",
    "seed",
}
FIT_FIELDS = set(HazardSettings.model_fields) - FEATURE_FIELDS - IGNORED_FIELDS


def run_command(arguments: argparse.Namespace) -> None:
    import pandas as pd

    from napari_cellfate.features.compute import compute_features
    from napari_cellfate.features.context import with_common_rings
    from napari_cellfate.io.tables.writer import check_table, write_table
    from napari_cellfate.states.provenance import list_provenance, summarise_provenance

    sources, read = find_argument_sources(arguments), build_settings(arguments, ReadSettings)
    settings, prepare = build_settings(arguments, FeatureSettings), build_preparation(arguments)
    inputs = [file for source in sources for file in source.files]
    check_table(arguments.out, arguments.overwrite, inputs=inputs)
    with open_runner(arguments) as runner:
        movies = [movie for source in sources for movie in source.read(read, runner)]
        movies = prepare.prepare_movies(movies, runner)
        settings = with_common_rings(settings, movies)
        tables = [compute_features(movie, settings, runner) for movie in movies]
        table = pd.concat(tables, ignore_index=True)
        runner.report("Writing")
        write_table(table, arguments.out, arguments.overwrite, inputs=inputs)
    for sentence in summarise_provenance(list_provenance(movies)).get("sentences", ()):
        print(sentence)
    print(f"Saved {len(table):,} rows in {arguments.out}")
