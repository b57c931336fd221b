"""Learn which directions of space govern links, and which mark type.

Each link is compared with control pairs that have the same source, and a random target of the same
type. Along a direction that governs links, the links are shorter than the controls. With second
moments C of their displacements, a Gaussian kernel has the metric C(links)⁻¹ − C(controls)⁻¹,
which follows any rotation or scaling of the axes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from napari_cellfate.circuits.blocks.inputs import MIDLINE
from napari_cellfate.circuits.graph.circuit import Circuit

MAX_LINKS, CONTROL_COUNT = 100_000, 400_000
REWEIGHTING_STEPS = 5
MIN_CONTRACTION = 0.15
"""A direction governs links if var(controls) / var(links) − 1 exceeds this, and its own noise."""
MIN_RELATIVE_CONTRACTION = 0.15
"""The same, as a fraction of the strongest direction's."""
MAX_ISOTROPIC_RATIO = 1.3
"""A metric whose axes differ by less is within estimation error of the given, isotropic one."""
MIN_EXPLAINED_VARIANCE = 0.25
"""A direction marks type if the types explain at least this fraction of its variance."""
MIN_RESIDUAL_COUNT = 30
"""With fewer residual degrees of freedom, the types can explain that much by chance."""
MIN_MIRROR_SEPARATION = 0.9


class Geometry(NamedTuple):
    """Two sets of directions, each as columns that multiply the positions."""

    governing: np.ndarray
    """(axes, directions): they give coordinates in which links fall off isotropically."""
    remaining: np.ndarray


def estimate_geometry(circuit: Circuit, positions: np.ndarray, types: np.ndarray) -> Geometry:
    """Find the directions of `positions` (cells, axes) on which links depend, given `types`."""
    centred = positions - positions.mean(axis=0)
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    is_varying = spreads > 1e-7 * spreads.max(initial=0)
    whitening = axes[is_varying].T / spreads[is_varying] * len(positions) ** 0.5
    links, controls = _sample_displacements(circuit, (centred @ whitening).round(9), types)
    metric, remaining = np.empty((whitening.shape[1], 0)), np.eye(whitening.shape[1])
    if not links.size or not controls.size:
        return Geometry(whitening @ metric, whitening)
    links, controls = np.ascontiguousarray(links.T), np.ascontiguousarray(controls.T)
    for _ in range(1 + REWEIGHTING_STEPS):
        # A Gaussian window adds the same precision to both moments, and removes the long links
        # that would otherwise dominate them.
        lengths = [np.square(metric.T @ pairs).sum(axis=0) for pairs in (links, controls)]
        window = 4 * np.median(lengths[0]) + 1e-2 * lengths[0].mean() + 1e-12
        moments, noise = [], 0.0
        for pairs, squared in zip((links, controls), lengths, strict=True):
            weights = np.exp(-squared / window) + 1e-12
            moments.append((pairs * weights) @ pairs.T / weights.sum() + 1e-9 * np.eye(len(metric)))
            noise += 2 * (weights @ weights) / weights.sum() ** 2
        ratios, directions = linalg.eigh(moments[0], moments[1])
        contraction = 1 / ratios - 1
        is_kept = contraction > max(
            MIN_CONTRACTION, 3 * noise**0.5, MIN_RELATIVE_CONTRACTION * contraction[0]
        )
        if not is_kept.any():
            break
        metric = directions[:, is_kept] * contraction[is_kept] ** 0.5
        remaining = directions[:, ~is_kept]
    return Geometry(_normalise_metric(whitening @ metric), whitening @ remaining)


def _sample_displacements(
    circuit: Circuit, points: np.ndarray, types: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the displacements of links and of control pairs, among cells with known positions."""
    rng, has_position = (
        np.random.default_rng(0),
        circuit.cells[circuit.axes].notna().all(axis=1).to_numpy(),
    )
    source, target = np.hstack([(r.source, r.target) for r in circuit.relations])
    relation = np.repeat(range(len(circuit.relations)), [len(r.source) for r in circuit.relations])
    rows = np.flatnonzero(has_position[source] & has_position[target])
    if not len(rows):
        return points[:0], points[:0]
    group = relation * (int(types.max()) + 1) + types[target]
    by_group, sizes = rows[np.argsort(group[rows], kind="stable")], np.bincount(group[rows])
    rows = rows[:: 1 + len(rows) // MAX_LINKS]
    repeated = np.tile(rows, min(50, CONTROL_COUNT // len(rows)))
    starts = (np.cumsum(sizes) - sizes)[group[repeated]]
    others = target[by_group[starts + rng.integers(sizes[group[repeated]])]]
    controls = (points[others] - points[source[repeated]])[others != source[repeated]]
    return points[target[rows]] - points[source[rows]], controls


def _normalise_metric(metric: np.ndarray) -> np.ndarray:
    """Scale `metric` to preserve volume, so that distances keep the unit of the positions."""
    if not metric.size:
        return metric
    directions, scales, _ = np.linalg.svd(metric, full_matrices=False)
    if scales[0] < MAX_ISOTROPIC_RATIO * scales[-1]:
        return np.eye(len(metric)) if len(scales) == len(metric) else directions
    return directions * scales / np.exp(np.log(scales).mean())


def extract_position_traits(
    positions: np.ndarray, geometry: Geometry, types: np.ndarray, traits: np.ndarray
) -> np.ndarray:
    """Return the (cells, directions) coordinates that mark type, and that `traits` do not repeat.

    Each is measured from a surface over the governing coordinates, which is fitted within `types`
    and lets the layers be tilted or curved. `positions` has NaN where a cell has none.
    """
    rows = np.flatnonzero(~np.isnan(positions).any(axis=1))
    centred, types = positions[rows] - positions[rows].mean(axis=0), types[rows]
    plane = centred @ geometry.governing
    plane /= plane.std(axis=0)
    first, second = np.triu_indices(plane.shape[1])
    surface = np.column_stack((plane, plane[:, first] * plane[:, second]))

    def subtract_type_means(values: np.ndarray) -> np.ndarray:
        return values - pd.DataFrame(values).groupby(types).transform("mean").to_numpy()

    heights = centred @ geometry.remaining
    if surface.size and heights.size:
        heights -= (
            surface @ np.linalg.lstsq(subtract_type_means(surface), subtract_type_means(heights))[0]
        )
    given = np.column_stack((np.ones(len(rows)), surface, np.nan_to_num(traits[rows])))
    novel = (heights - given @ np.linalg.lstsq(given, heights)[0]).var(axis=0)
    residual_count = max(len(rows) - len(np.unique(types)), 1)
    within = np.square(subtract_type_means(heights)).sum(axis=0) / residual_count
    total = heights.var(axis=0)
    is_kept = (within < (1 - MIN_EXPLAINED_VARIANCE) * total) & (novel > 0.2 * total)
    is_kept &= residual_count >= MIN_RESIDUAL_COUNT
    marking = np.full((len(positions), is_kept.sum()), np.nan)
    marking[rows] = heights[:, is_kept]
    return marking


def reflect_positions(positions: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Reflect `positions` onto one side of the midplane, if a plane separates the two `sides`."""
    is_known = ~np.isnan(positions).any(axis=1) & (sides != MIDLINE)
    points, is_second = positions[is_known], sides[is_known] == 1
    if not points.size or is_second.all() or not is_second.any():
        return positions
    first, second = points[~is_second].mean(axis=0), points[is_second].mean(axis=0)
    normal = (second - first) / (np.linalg.norm(second - first) + 1e-300)
    offsets = (positions - (first + second) / 2) @ normal
    if np.mean((offsets[is_known] > 0) == is_second) < MIN_MIRROR_SEPARATION:
        return positions
    return positions - 2 * np.outer(np.maximum(offsets, 0), normal)
