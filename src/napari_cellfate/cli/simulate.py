"""The `cellfate simulate` command."""

import argparse
from typing import Any

from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.cli.running import add_output, open_runner
from napari_cellfate.simulate.render import ImageSettings, render
from napari_cellfate.simulate.settings import ColonySettings

RECORD_KIND = "simulation"
IMAGES = ("image.ome.tif", "masks.ome.tif")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_output(parser)
    parser.add_argument("--images", action="store_true", help="Also write the image and the masks")
    add_settings(parser, ColonySettings, "the colony")
    add_settings(parser, ImageSettings, "the images")


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.common.atomic_write import (
        check_output_directory,
        write_directory_atomically,
    )
    from napari_cellfate.io.images.tiff import write_tiff
    from napari_cellfate.io.tables.writer import format_json, write_table
    from napari_cellfate.io.tracks.to_table import track_table
    from napari_cellfate.simulate.colony import simulate_colony

    settings = build_settings(arguments, ColonySettings)
    saved_settings = {"colony": settings.model_dump()}
    names = ("tracks.csv", "simulation.json", *(IMAGES if arguments.images else ()))
    options: dict[str, Any] = {"overwrite": arguments.overwrite, "remove_stale": True}
    check_output_directory(arguments.out, names, RECORD_KIND, **options)
    with (
        open_runner(arguments) as runner,
        write_directory_atomically(arguments.out, RECORD_KIND, **options) as draft,
    ):
        movie = simulate_colony(settings, runner)
        if arguments.images:
            image_settings = build_settings(arguments, ImageSettings)
            size = (settings.size, settings.size, settings.depth)[: movie.ndim]
            movie = render(movie, image_settings, size=size, seed=settings.seed)
            saved_settings["images"] = image_settings.model_dump()
            for name, stack in zip(IMAGES, (movie.image, movie.masks), strict=True):
                assert stack is not None
                write_tiff(draft / name, stack, runner)
        write_table(track_table(movie).round({"x": 2, "y": 2, "z": 2}), draft / "tracks.csv")
        (draft / "simulation.json").write_text(format_json(saved_settings), "utf-8")
    counts = movie.info()
    print(f"Saved {counts['cells']:,} cells in {counts['frames']:,} frames in {arguments.out}")
