"""Reconcile the units, origin and frame numbers of tracks with those of an image or masks."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.alignment import align_stack, convert_to_pixels
from napari_cellfate.movie.calibration import Alignment, Stack
from napari_cellfate.movie.labels import label_components, measure_labels, read_label_frame
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes, recalibrated, transform_positions

SAMPLED_FRAME_COUNT = 5
MIN_SCORE_RATIO = 1.15
"""An alternative interpretation of the tracks must score this much more than the default."""
MIN_BINNING = 1.4
"""A smaller ratio between two pixel sizes is a corrected calibration, and not a resampled image."""
BINNING_FACTORS = (2, 3, 4, 8, 1 / 2, 1 / 3, 1 / 4)


def format_stack_name(stack: Stack) -> str:
    """Return the name of `stack` for a message."""
    return str(stack.path or "the layer")


def check_dimensions(movie: Movie, stack: Stack) -> None:
    """Raise `CellfateError` if `movie` and `stack` differ in their number of spatial axes."""
    if len(stack.shape) != movie.ndim:
        raise CellfateError(
            f"The tracks of {movie.name} are {movie.ndim}D, but {format_stack_name(stack)} is "
            f"{len(stack.shape)}D. Check that they belong together, and the order of the image's "
            "axes (--image-axes)."
        )


def check_frame_count(movie: Movie, stack: Stack) -> None:
    """Raise `CellfateError` if `movie` has detections after the last frame of `stack`."""
    if movie.frames[-1] >= stack.frames:
        raise CellfateError(
            f"The tracks of {movie.name} reach frame {movie.frames[-1]}, but "
            f"{format_stack_name(stack)} has only {stack.frames} frames. Check that they belong "
            "together, and the order of the image's axes (--image-axes)."
        )


def align_file_numbers(movie: Movie, stack: Stack) -> Stack:
    """Index `stack` by the numbers in its file names, if `movie` counts its frames by them."""
    number, (first, last) = stack.first_file_number, movie.frames[[0, -1]]
    numbered = [other.alignment for other in (movie.image, movie.masks) if other]
    # Tracks and files that both count from 1 are shifted to 0 instead, by `shift_frames_to_zero`.
    applies = number > 1 or any(other and other.first_frame for other in numbered)
    if (
        applies
        and not stack.alignment
        and (first == number or number < first <= last >= stack.frames)
    ):
        return align_stack(stack, Alignment(stack.shape, number))
    return stack


def subtract_origin(movie: Movie) -> Movie:
    """Return `movie` with positions measured from the image's first pixel."""
    if movie.origin is None:
        return movie
    shifted = transform_positions(movie, 1.0, np.negative(movie.origin))
    return add_notes(
        replace(shifted, origin=None),
        "The tracks' offset was subtracted: positions are measured from the image's corner.",
    )


def shift_frames_to_zero(movie: Movie) -> Movie:
    """Return `movie` with its frames counted from 0 instead of 1."""
    spots, step = movie.untracked, movie.calibration.frame_step
    time = movie.time - (step if movie.time.min() >= step else 0)
    movie = replace(
        movie,
        detections=movie.detections.assign(frame=movie.frame - 1, time=time),
        untracked=None if spots is None else spots.assign(frame=spots["frame"] - 1),
    )
    return add_notes(
        movie, "The tracks count frames from 1; they now count from 0, as the image does."
    )


def inherit_calibration(movie: Movie, stack: Stack) -> Movie:
    """Fill the gaps in the calibration of `movie` from `stack`, and note any conflict."""
    tracks, image = movie.calibration, stack.calibration
    if tracks.length_unit == "µm" and not (tracks.pixel_size or image.pixel_size):
        raise CellfateError(
            f"The tracks of {movie.name} are in µm, but {format_stack_name(stack)} has no pixel "
            "size. Give it (--pixel-size)."
        )
    widths = [each.pixel_size and each.pixel_size[-1] for each in (tracks, image)]
    intervals = [tracks.frame_interval, image.frame_interval]
    for quantity, (used, ignored) in (("pixel size", widths), ("frame interval", intervals)):
        if used and ignored and not np.isclose(used, ignored, rtol=0.01):
            note = f"The {quantity} is {used:g}, and not the image's {ignored:g}."
            movie = add_notes(movie, note)
    movie = recalibrated(
        add_notes(movie, *stack.notes),
        None if tracks.pixel_size else image.pixel_size,
        tracks.frame_interval or image.frame_interval,
    )
    return inherit_frame_times(movie, stack, replace_times=not tracks.frame_interval)


def inherit_frame_times(movie: Movie, stack: Stack, replace_times: bool = True) -> Movie:
    """Give `movie` the measured times of `stack`, or else note if its own differ from them."""
    if not stack.frame_times or movie.frames[-1] >= stack.frames:
        return movie
    time = np.take(stack.frame_times, movie.frame)
    if replace_times:
        return replace(movie, detections=movie.detections.assign(time=time))
    if (difference := np.ptp(time - movie.time)) > movie.calibration.frame_step:
        note = (
            f"The tracks' times are used, and differ from the image's by up to {difference:.3g} h."
        )
        return add_notes(movie, note)
    return movie


def list_physical_interpretations(movie: Movie, stack: Stack) -> list[Movie]:
    """List the alternative, if any, in which `movie` is in µm and takes `stack`'s pixel size."""
    calibration, sizes = movie.calibration, stack.calibration.pixel_size
    if not sizes:
        return []
    if calibration.length_unit == "px":
        note = "The tracks state no unit; their positions fit the image as µm."
    elif calibration.pixel_size and abs(np.log(calibration.pixel_size[-1] / sizes[-1])) > 0.01:
        note = (
            f"The tracks were made at {calibration.pixel_size[-1]:g} µm a pixel, and are matched "
            f"in µm to {format_stack_name(stack)}, which has {sizes[-1]:g} µm a pixel."
        )
        sizes = (*calibration.pixel_size, *sizes)[: movie.ndim - len(sizes)] + sizes
        return [add_notes(replace(movie, calibration=replace(calibration, pixel_size=sizes)), note)]
    else:
        return []
    return [add_notes(replace(movie, calibration=replace(calibration, length_unit="µm")), note)]


def register_to_image(movie: Movie, image: Stack) -> Movie:
    """Calibrate `movie` by `image`, in the interpretation under which the tracks fit or fill it."""
    if movie.frames[0] >= 1 and movie.frames[-1] == image.frames:
        movie = shift_frames_to_zero(movie)
    movie = subtract_origin(movie)
    for physical in list_physical_interpretations(movie, image):
        assert image.calibration.pixel_size is not None
        extent = np.quantile(movie.positions[:, -2:], 0.999, axis=0) / image.shape[-2:]
        default_fill = extent / movie.calibration.get_scale(2)[-2:]
        physical_fill = extent / image.calibration.pixel_size[-2:]
        if movie.calibration.pixel_size:
            fills = physical_fill.max() > MIN_BINNING * default_fill.max()
        else:
            fills = physical_fill.min() > 0.85 > default_fill.max()
        if physical_fill.max() < 1.02 and (fills or default_fill.max() > 1.1):
            return inherit_calibration(physical, image)
    if movie.calibration.length_unit == "px" and image.calibration.pixel_size:
        movie = add_notes(movie, "The tracks state no unit; their positions are taken as pixels.")
    return inherit_calibration(movie, image)


def register_to_masks(movie: Movie, masks: Stack, image: Stack | None) -> Movie:
    """Calibrate `movie` in the interpretation under which it best fits `masks`.

    Its pixels become those of `image`, if there is one, and otherwise those of `masks`.
    """
    zoom = np.ones(movie.ndim) if image is None else _compute_zoom(masks, image)
    grid = masks if image is None else _merge_calibrations(image, masks, zoom)
    candidates = [subtract_origin(movie), replace(movie, origin=None)][: 2 if movie.origin else 1]
    if (zoom == 1).all() or (image and image.calibration.pixel_size):
        candidates += [p for c in candidates for p in list_physical_interpretations(c, grid)]
    elif movie.calibration.length_unit == "px":
        candidates += list_physical_interpretations(candidates[0], grid)
    calibrated = image and image.calibration.pixel_size and masks.calibration.pixel_size
    if calibrated and (zoom != 1).any() and movie.calibration.length_unit == "px":
        note = "The tracks state no unit; their positions fit the masks as the masks' pixels."
        candidates.append(add_notes(transform_positions(candidates[0], zoom, (zoom - 1) / 2), note))
    if movie.frames[0] >= 1 and movie.image is None:
        candidates += [shift_frames_to_zero(candidate) for candidate in candidates]
    candidates = [c for c in candidates if c.frames[-1] < masks.frames] or candidates[:1]
    check_frame_count(candidates[0], masks)
    candidates = [inherit_calibration(candidate, grid) for candidate in candidates]

    scores = _score_candidates(candidates, masks, zoom)
    best = int(scores[:, 0].argmax()) if scores[:, 0].max() > MIN_SCORE_RATIO * scores[0, 0] else 0
    if scores[:, 1:].max() > max(2 * scores[best, 0], 0.3):
        variant = int(scores[:, 1:].max(axis=0).argmax())
        cause = (
            f"if its pixels are {BINNING_FACTORS[variant - 1]:.3g} times as large as theirs. Save "
            "the masks with their pixel size, or open them with the tracked image (--image)"
            if variant
            else "with x and y swapped. Swap their columns (--x-column, --y-column)"
        )
        raise CellfateError(
            f"The tracks of {movie.name} fit {format_stack_name(masks)} only {cause}."
        )
    return candidates[best]


def _compute_zoom(masks: Stack, image: Stack) -> np.ndarray:
    """Return the size of a pixel of `masks` in pixels of `image`, for the same field."""
    zoom = np.divide(image.shape, masks.shape)
    mask_size, image_size = masks.calibration.pixel_size, image.calibration.pixel_size
    expected = np.divide(mask_size[-2:], image_size[-2:]) if mask_size and image_size else zoom[-1]
    # Binning drops up to one row and column of the masks.
    tolerance = 0.01 + 1 / min(masks.shape[-2:])
    if (zoom != 1).any() and not np.allclose(zoom[-2:], expected, rtol=tolerance):
        raise CellfateError(
            f"{format_stack_name(image)} has frames of {image.shape} pixels, and the masks of "
            f"{masks.shape}, and they do not cover the same field. Choose an image and masks of "
            "the same movie, and check their pixel sizes."
        )
    return zoom


def _merge_calibrations(image: Stack, masks: Stack, zoom: np.ndarray) -> Stack:
    """Return `image` with the gaps in its calibration filled from `masks`."""
    sizes = masks.calibration.pixel_size
    calibration = replace(
        image.calibration,
        pixel_size=image.calibration.pixel_size
        or (sizes and tuple(np.divide(sizes, zoom[-len(sizes) :]).tolist())),
        frame_interval=image.calibration.frame_interval or masks.calibration.frame_interval,
    )
    return replace(image, calibration=calibration)


def _score_candidates(candidates: list[Movie], masks: Stack, zoom: np.ndarray) -> np.ndarray:
    """Score how near each candidate's detections lie to the centroids of masks, from 0 to 1.

    The columns are for the positions as they are, with x and y swapped, and divided by each of
    `BINNING_FACTORS`. Lying on a mask would be no evidence in a confluent tissue.
    """
    ndim, regions = len(zoom), {}
    scores = np.zeros((len(candidates), 2 + len(BINNING_FACTORS)))
    for score, movie in zip(scores, candidates, strict=True):
        frames = movie.frames[:: 1 + len(movie.frames) // SAMPLED_FRAME_COUNT]
        for frame in frames:
            if frame not in regions:
                regions[frame] = measure_labels(label_components(read_label_frame(masks, frame)))
            _, centroids, sizes = regions[frame]
            if len(centroids):
                pixels = convert_to_pixels(
                    movie, movie.positions[movie.get_rows_in_frame(frame)], zoom
                )
                binned = [pixels / np.r_[1, factor, factor][-ndim:] for factor in BINNING_FACTORS]
                swapped = pixels[:, [*range(ndim - 2), -1, -2]]
                distance, nearest = cKDTree(centroids).query([pixels, swapped, *binned])
                proximity = np.exp(-6 * distance / sizes[nearest] ** (1 / ndim))
                score += proximity.mean(axis=1) / len(frames)
    return scores
