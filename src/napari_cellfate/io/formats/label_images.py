"""Label images whose values are track ids."""

from pathlib import Path

from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.stacks import is_image_path, read_stacks
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.movie.masks import build_movie_from_masks
from napari_cellfate.movie.movie import Movie


def is_images(path: Path) -> bool:
    """Return whether `path` is an image file or a directory with one image per frame."""
    return is_image_path(path)


def read_label_images(path: Path, settings: ReadSettings, runner: Runner) -> list[Movie]:
    """Read one movie for each stage position in the label images at `path`."""
    stacks = read_stacks(path, settings.image_axes, masks=True)
    return [build_movie_from_masks(stack, runner, name=str(path)) for stack in stacks]
