"""Read and convert the transforms and units of layers that other plugins or the user made."""

import numpy as np
from napari.layers import Layer, Tracks

from napari_cellfate.io.units import get_hours_per_unit, get_micrometres_per_unit
from napari_cellfate.movie.calibration import Calibration


def get_world_matrix(layer: Layer) -> np.ndarray:
    """Return the homogeneous matrix from the data of `layer` to the world, in the layer's units.

    It combines `scale`, `translate`, `rotate`, `shear` and `affine`.
    """
    points = np.vstack([np.eye(layer.ndim), np.zeros(layer.ndim)])
    *basis, origin = (np.asarray(layer.data_to_world(point), float) for point in points)
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1] = np.column_stack([*(basis - origin), origin])
    return matrix


def get_step_sizes(layer: Layer) -> np.ndarray:
    """Return the length in the world of one step along each data axis of `layer`."""
    steps = np.linalg.norm(get_world_matrix(layer)[:-1, :-1], axis=0)
    return np.array([float(f"{step:.10g}") for step in steps])


def get_unit_factors(layer: Layer) -> np.ndarray:
    """Return the hours or µm per world unit on each axis of `layer`; NaN for napari's "pixel"."""
    factors = [get_hours_per_unit(unit) or get_micrometres_per_unit(unit) for unit in layer.units]
    return np.array(factors, float)


def convert_to_movie_units(layer: Layer, calibration: Calibration, scale: np.ndarray) -> None:
    """Express the transform of `layer` in frames and the length unit of `calibration`.

    An image or labels layer gets the pixel size `scale`, and keeps its position and orientation.
    """
    factors = get_unit_factors(layer)
    factors[0] /= calibration.frame_step
    matrix = np.append(np.nan_to_num(factors, nan=1.0), 1)[:, None] * get_world_matrix(layer)
    steps = np.linalg.norm(matrix[:-1, :-1], axis=0)
    matrix[:-1, :-1] /= steps
    if not isinstance(layer, Tracks):
        matrix[0, -1], steps = 0, scale
    identity = np.eye(layer.ndim)
    is_rotated = not np.allclose(matrix[:-1, :-1], identity)
    layer.rotate, layer.shear, layer.scale = identity, identity, steps
    layer.translate = matrix[:-1, -1] * (not is_rotated)
    layer.affine = matrix if is_rotated else np.eye(layer.ndim + 1)
