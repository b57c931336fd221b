"""Label images: measure their regions, locate points on them, and split shared labels."""

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.calibration import Stack

SAMPLED_STEP_COUNT = 40


def read_label_frame(masks: Stack, frame: int) -> np.ndarray:
    """Return `frame` of `masks` as integers. Raise `CellfateError` for an intensity image."""
    image = masks.read_frame(frame)
    rows = image.reshape(-1, image.shape[-1])[::16]
    is_noisy = rows.shape[1] > 32 and np.mean(rows[:, 1:] != rows[:, :-1]) > 0.6
    has_fractions = image.dtype.kind == "f" and (image != np.round(image)).any()
    if is_noisy or has_fractions or image.dtype.kind == "b":
        raise CellfateError(
            f"{masks.path or 'The masks layer'} is not a label image, in which each cell has its "
            "own integer value. Choose the masks that the segmentation wrote."
        )
    return image.astype(np.int64) if image.dtype.kind == "f" else image


def measure_labels(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted labels of `image`, their centroids (labels, ndim) and pixel counts."""
    # Runs of equal pixels along x are far fewer than the pixels.
    rows = image.reshape(-1, image.shape[-1])
    starts_run = np.ones(rows.shape, bool)
    np.not_equal(rows[:, 1:], rows[:, :-1], out=starts_run[:, 1:])
    start = np.flatnonzero(starts_run)
    length, value = np.diff(start, append=image.size), rows.ravel()[start]
    start, length, value = start[value > 0], length[value > 0], value[value > 0]
    region, labels = pd.factorize(value.astype(np.int64), sort=True)
    sizes = np.bincount(region, length, len(labels))
    *outer, x = np.unravel_index(start, image.shape)
    sums = [
        np.bincount(region, coordinate * length, len(labels))
        for coordinate in (*outer, x + (length - 1) / 2)
    ]
    return labels, np.column_stack(sums) / sizes[:, None], sizes


def label_components(image: np.ndarray) -> np.ndarray:
    """Label the connected components of equal non-zero value in `image`, from 1."""
    from skimage.measure import label

    return np.asarray(label(image))


def locate_points(
    image: np.ndarray, regions: tuple[np.ndarray, np.ndarray, np.ndarray], points: np.ndarray
) -> np.ndarray:
    """Return the index in `regions` (from `measure_labels`) of each of `points`, or -1.

    A bent cell's centroid can lie on the background or on a neighbour. So a point on a region's
    centroid belongs to that region, and a point on the background to a nearby unoccupied one.
    """
    labels, centroids, sizes = regions
    if not len(labels):
        return np.full(len(points), -1)
    pixels = np.rint(points).astype(np.int64)
    inside = ((pixels >= -1) & (pixels <= image.shape)).all(axis=1)
    value = image[tuple(np.clip(pixels, 0, np.subtract(image.shape, 1)).T)].astype(np.int64)
    region = np.where(inside & (value > 0), np.searchsorted(labels, value), -1)
    distance, nearest = cKDTree(centroids).query(points)
    offset = distance / sizes[nearest] ** (1 / image.ndim)
    region = np.where(offset < 0.1, nearest, region)
    return np.where((region < 0) & (offset < 0.5) & ~np.isin(nearest, region), nearest, region)


def split_shared_labels(image: np.ndarray, points: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Give each of `points` (n, ndim) its own label. Return `image` itself if none is shared.

    Each connected component of a shared label becomes a region. A component that holds several
    points is divided between them by distance, with pixels of size `scale`. The point nearest to
    the centroid of its component keeps the label, and the other regions get unused values.
    """
    components = label_components(image)
    regions = measure_labels(components)
    component = locate_points(components, regions, points) + 1
    points, component = points[component > 0], component[component > 0]
    values = np.zeros(len(regions[0]) + 1, np.int64)
    values[components] = image
    offset = np.linalg.norm(points - regions[1][component - 1], axis=1)
    order = np.argsort(offset.round(3), kind="stable")
    order = order[~_find_intruders(points[order], component[order], *regions[1:])]
    points, component = points[order], component[order]
    point_values = values[component]
    is_duplicate = pd.Index(point_values).duplicated()
    if not is_duplicate.any():
        return image

    is_shared = np.isin(values, point_values[is_duplicate])
    point_values[is_duplicate] = values.max() + 1 + np.arange(is_duplicate.sum())
    values[is_shared] = max(values.max(), point_values.max()) + 1 + np.arange(is_shared.sum())
    values[component] = point_values
    result = values[components]
    pixels = np.argwhere((np.bincount(component, minlength=len(values)) > 1)[components])
    # A last coordinate that separates the components restricts each search to its own.
    separation = np.linalg.norm(image.shape * scale) * 2
    tree = cKDTree(np.column_stack([points * scale, component * separation]))
    queries = np.column_stack([pixels * scale, components[tuple(pixels.T)] * separation])
    result[tuple(pixels.T)] = point_values[tree.query(queries)[1]]
    return result


def _find_intruders(
    points: np.ndarray, component: np.ndarray, centroids: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Flag the `points`, sorted by distance to their centroid, that lie on another cell's mask.

    The centroid of merged cells is near the mean of their points. If it is much nearer to one
    point, the mask is that cell's alone, and the other points have none. A point within a quarter
    of a cell's width of the first is a second detection of the same cell.
    """
    offsets = points - centroids[component - 1]
    groups = pd.DataFrame(offsets).groupby(component)
    first, mean = (groups.transform(how).to_numpy() for how in ("first", "mean"))
    is_owned = np.linalg.norm(first, axis=1) <= np.linalg.norm(mean, axis=1) / 2
    width = (sizes[component - 1] / np.bincount(component)[component]) ** (1 / points.shape[1])
    is_repeat = np.linalg.norm(offsets - first, axis=1) < width / 4
    return np.asarray(pd.Index(component).duplicated() & (is_owned | is_repeat))


def build_label_table(masks: Stack, runner: Runner) -> pd.DataFrame:
    """Tabulate `frame`, `label`, (`z`,) `y`, `x` and `area` or `volume` of each mask, in pixels."""
    regions = runner.with_local_threads().map(
        lambda frame: measure_labels(read_label_frame(masks, frame)),
        range(masks.frames),
        "Reading the masks",
    )
    labels, centroids, sizes = map(np.concatenate, zip(*regions, strict=True))
    table = pd.DataFrame(centroids, columns=list("zyx"[-centroids.shape[1] :]))
    table.insert(0, "label", labels)
    table.insert(0, "frame", np.repeat(np.arange(masks.frames), [len(r[0]) for r in regions]))
    table["volume" if "z" in table else "area"] = sizes
    return table


def has_persistent_ids(
    frame: np.ndarray, ids: np.ndarray, positions: np.ndarray, presumed: bool = False
) -> bool:
    """Return whether `ids` follow cells over time, and are not reassigned in each frame.

    A reassigned id jumps from its own position to another cell's. If the cells move too far to
    detect that, ids that run from 1 to n in every frame, as a segmentation writes them, count as
    reassigned, unless they are `presumed` to be track ids.
    """
    frames = np.unique(frame)
    detection_count = link_count = near_count = jump_count = nearest_count = 0
    consecutive = True
    for index in range(0, len(frames) - 1, 1 + len(frames) // SAMPLED_STEP_COUNT):
        before, after = (np.flatnonzero(frame == value) for value in frames[index : index + 2])
        if ids.dtype.kind in "iuf":
            consecutive &= bool(np.ptp(ids[after]) == len(after) - 1)
        _, source, target = np.intersect1d(ids[before], ids[after], return_indices=True)
        detection_count, link_count = detection_count + len(after), link_count + len(target)
        tree = cKDTree(positions[before])
        spacing = np.median(tree.query(tree.data[:: 1 + len(before) // 500], [2])[0])
        step = np.linalg.norm(positions[after[target]] - positions[before[source]], axis=1)
        distance, nearest = tree.query(positions[after[target]])
        near_count += np.sum(distance < spacing / 4)
        nearest_count += np.sum(nearest == source)
        jump_count += np.sum((distance < spacing / 4) & (step > 0.9 * spacing))
    if link_count <= 0.05 * detection_count:
        return False
    if near_count < 0.3 * link_count:
        return presumed or not consecutive or nearest_count > 0.8 * link_count
    return bool(jump_count <= (0.005 if consecutive and not presumed else 0.1) * link_count)
