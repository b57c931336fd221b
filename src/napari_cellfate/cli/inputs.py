"""The arguments that name movies."""

import argparse
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.settings import ReadSettings

if TYPE_CHECKING:
    from napari_cellfate.io.sources import Source

REGION_OPTIONS = {
    "feature": ("--region", "A region with the features distance:NAME and inside:NAME"),
    "exclude": ("--exclude-region", "A region whose cells are neighbours, but not at risk"),
    "outline": ("--outline", "The tissue's outline, which is an edge of the field"),
}


def add_inputs(parser: argparse.ArgumentParser) -> None:
    """Add the track files, `--image`, `--masks` and the reading options to `parser`."""
    parser.add_argument(
        "tracks",
        nargs="+",
        type=Path,
        metavar="TRACKS",
        help="Files of tracks, directories of them, or a sample sheet",
    )
    for option, what in (("--image", "image"), ("--masks", "label masks")):
        text = f"The movie's {what}; repeat it for each movie, in order"
        parser.add_argument(option, type=Path, action="append", metavar="FILE", help=text)
    group = parser.add_argument_group(
        "regions", "A mask file serves all movies, or repeat its NAME for each movie, in order."
    )
    for role, (option, text) in REGION_OPTIONS.items():
        group.add_argument(
            option, dest=f"{role}_regions", action="append", metavar="[NAME=]FILE", help=text
        )
    add_settings(parser, ReadSettings, "reading")


def find_argument_sources(arguments: argparse.Namespace) -> list[Source]:
    """Return the sources that `arguments` name, each with its `--image` and `--masks`."""
    from napari_cellfate.io.sources import find_sources

    sources = find_sources(arguments.tracks, build_settings(arguments, ReadSettings))
    for option in ("image", "masks"):
        if paths := getattr(arguments, option):
            if len(paths) != len(sources):
                raise CellfateError(
                    f"There are {len(sources)} files of tracks and {len(paths)} of --{option}. "
                    "Give one for each, in the same order, or list them in a sample sheet."
                )
            pairs = zip(sources, paths, strict=True)
            sources = [replace(source, **{option: path.absolute()}) for source, path in pairs]
    for role in REGION_OPTIONS:
        sources = _add_regions(sources, role, getattr(arguments, f"{role}_regions") or [])
    return sources


def _add_regions(sources: list[Source], role: Any, items: list[str]) -> list[Source]:
    """Add the regions `items`, each NAME=FILE or FILE, to `sources`."""
    files: dict[str, list[Path]] = {}
    for item in items:
        name, _, path = (
            ("", "", item) if "=" not in item or Path(item).exists() else item.partition("=")
        )
        default = "outline" if role == "outline" else Path(path).name.split(".")[0]
        files.setdefault(name.strip() or default, []).append(Path(path).absolute())
    for name, paths in files.items():
        if len(paths) not in (1, len(sources)):
            raise CellfateError(
                f"There are {len(sources)} files of tracks and {len(paths)} for the region "
                f"'{name}'. Give one for all, or one for each in the same order."
            )
        if any(name.casefold() == other.casefold() for other, _, _ in sources[0].regions):
            raise CellfateError(
                f"Two regions have the name '{name}'. Give each its own (NAME=FILE)."
            )
        pairs = zip(sources, cycle(paths))
        sources = [
            replace(each, regions=(*each.regions, (name, path, role))) for each, path in pairs
        ]
    return sources
