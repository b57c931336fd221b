"""Give a movie regions, from mask files or arrays."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.stacks import build_stack, read_stack
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.regions import Region, RegionRole, build_region

MAX_OUTSIDE_FRACTION = 0.25


def with_region(
    movie: Movie,
    name: str,
    mask: Path | str | np.ndarray,
    role: RegionRole = "feature",
    runner: Runner | None = None,
) -> Movie:
    """Add a named region to a movie, in place of any with that name.

    Parameters
    ----------
    movie : Movie
        The movie. It gains the features `inside:NAME` and `distance:NAME`.
    name : str
        The region's name.
    mask : path or numpy.ndarray, shape ((time,) (z,) y, x)
        Non-zero inside the region. It covers the movie's image or masks, at any resolution; without
        them, it has the pixels of the tracks. For a 3D movie, three axes are z, y and x.
    role : {"feature", "exclude", "outline"}, default "feature"
        "exclude" takes the cells inside out of risk. "outline" is the tissue's outline.
    runner : Runner, optional
        Reports progress and allows cancellation.

    Returns
    -------
    Movie

    Raises
    ------
    CellfateError
        If the mask is empty, or does not fit the movie's frames or field.
    """
    runner = runner or Runner()
    if isinstance(mask, np.ndarray):
        stack = build_stack(
            mask.view(np.uint8) if mask.dtype == bool else mask,
            masks=True,
            name=f"The region '{name}'",
        )
    else:
        stack = read_stack(mask, masks=True)
        movie = replace(movie, sidecars=(*movie.sidecars, Path(mask).absolute()))
    if movie.ndim == 3 and len(stack.shape) == 2 and stack.frames > 1 and _is_volume(movie, stack):
        stack = replace(stack, data=stack.data.swapaxes(0, 1)[None])
    if 1 < stack.frames <= movie.frames[-1]:
        raise CellfateError(
            f"The region '{name}' has {stack.frames} frames, but {movie.name} reaches frame "
            f"{movie.frames[-1]}. Give one image, or one for each frame."
        )
    spacing = _get_pixel_size(movie, stack, name)

    def read_drawing(frame: int) -> tuple[int, np.ndarray]:
        runner.report("Reading the region", frame / stack.frames)
        image = np.nan_to_num(stack.read_frame(frame))
        return frame, image.any(axis=0) if image.ndim > movie.ndim else image

    reference = movie.image or movie.masks
    pixel = movie.calibration.get_scale(movie.ndim)[-len(spacing) :] if reference else spacing
    origin = np.array(movie.origin or np.zeros(movie.ndim))[-len(spacing) :] + (spacing - pixel) / 2
    frames = range(min(stack.frames, movie.frames[-1] + 1))
    return attach_region(
        movie, build_region(name, role, map(read_drawing, frames), origin, spacing)
    )


def _is_volume(movie: Movie, stack: Stack) -> bool:
    """Return whether the first of the three axes of `stack` is z and not time."""
    reference = movie.image or movie.masks
    return stack.frames == reference.shape[0] if reference else stack.frames != movie.frames[-1] + 1


def _get_pixel_size(movie: Movie, stack: Stack, name: str) -> np.ndarray:
    """Return the size of the pixels of `stack`, in the movie's length unit."""
    ndim, calibration = min(movie.ndim, len(stack.shape)), movie.calibration
    shape, scale = stack.shape[-ndim:], np.array(calibration.get_scale(movie.ndim)[-ndim:])
    if reference := movie.image or movie.masks:
        ratio = np.divide(reference.shape[-ndim:], shape)
        if not np.isclose(ratio[-1], ratio[-2], rtol=0.02):
            raise CellfateError(
                f"The region '{name}' has {shape} pixels, and the image of {movie.name} has "
                f"{reference.shape}. Draw it on that image."
            )
        return scale * ratio
    if calibration.length_unit == "µm" and (own := stack.calibration.pixel_size):
        scale[-len(own) :] = own[-ndim:]
    elif calibration.length_unit == "µm" and not calibration.pixel_size:
        raise CellfateError(
            f"The tracks of {movie.name} are in µm, but the region '{name}' has no pixel size. "
            "Give it (--pixel-size)."
        )
    pixels = (movie.image_positions - (movie.origin or 0))[:, -ndim:] / scale
    if (outside := ((pixels < -1) | (pixels > shape)).any(axis=1).mean()) > MAX_OUTSIDE_FRACTION:
        raise CellfateError(
            f"{outside:.0%} of the detections of {movie.name} lie outside the image of the region "
            f"'{name}'. Check that they belong together, and the pixel size."
        )
    return scale


def attach_region(movie: Movie, region: Region) -> Movie:
    """Return `movie` with `region`, in place of any with its name in any letter case."""
    others = [each for each in movie.regions if each.name.casefold() != region.name.casefold()]
    if region.role == "outline":
        if outline := next((each for each in others if each.role == "outline"), None):
            raise CellfateError(
                f"{movie.name} has the outline '{outline.name}' already. Remove it first."
            )
        if not region.compute_inside(movie.frame, movie.image_positions).any():
            raise CellfateError(f"No cell of {movie.name} is inside the outline '{region.name}'.")
    return replace(movie, regions=(*others, region))
