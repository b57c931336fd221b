"""The `cellfate link` command."""

import argparse
from dataclasses import replace
from pathlib import Path

from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.cli.running import add_output, open_runner
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.tracking.settings import LinkSettings

STACK_FIELDS = {"pixel_size", "z_step", "frame_interval", "image_axes"}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    text = "A label image with a time axis, or a directory with one for each frame"
    parser.add_argument("masks", type=Path, metavar="MASKS", help=text)
    add_output(parser, "FILE")
    add_settings(parser, LinkSettings, "linking")
    add_settings(
        parser, ReadSettings, "reading", skip=set(ReadSettings.model_fields) - STACK_FIELDS
    )


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.io.images.stacks import read_stacks
    from napari_cellfate.io.tables.writer import check_table, write_table
    from napari_cellfate.io.tracks.to_table import track_table
    from napari_cellfate.movie.quality import check_quality
    from napari_cellfate.movie.recalibrate import recalibrated
    from napari_cellfate.tracking.link import link_masks

    read, settings = (
        build_settings(arguments, ReadSettings),
        build_settings(arguments, LinkSettings),
    )
    check_table(arguments.out, arguments.overwrite, inputs=[arguments.masks])
    movies = []
    with open_runner(arguments) as runner:
        for masks in read_stacks(arguments.masks, read.image_axes, masks=True):
            movie = link_masks(masks, settings, runner)
            movie = recalibrated(movie, read.pixel_size, read.frame_interval, read.z_step)
            labelled = movie.measurements.assign(label=movie.detections["label"])
            movies.append(replace(movie, measurements=labelled))
        runner.report("Writing")
        write_table(
            track_table(movies), arguments.out, arguments.overwrite, inputs=[arguments.masks]
        )
    for movie in movies:
        print(*movie.notes, *check_quality(movie).sentences(), sep="\n")
    print(f"Saved in {arguments.out}")
