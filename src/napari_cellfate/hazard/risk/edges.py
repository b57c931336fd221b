"""The margin and the area correction for rings that cross the edge of the field."""

from dataclasses import dataclass

import numpy as np

from napari_cellfate.features.context import FeatureContext
from napari_cellfate.features.rings import compute_visible_fraction, list_ray_directions
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.movie.field import Field, compute_edge_distances
from napari_cellfate.movie.movie import Movie

MAX_MARGIN_FRACTION = 0.2
"""The largest fraction of the rows at risk that the default margin may exclude."""
MIN_VISIBLE_FRACTION = 0.1
OUTLINE_RAY_COUNT = 48
CHUNK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class EdgeCorrection:
    """The rows that the margin excludes, and the field against which counts are corrected."""

    margin: float
    margin_rows: np.ndarray
    clipping_field: Field | None
    """The field whose edges clip the rings, or None if counts are not corrected."""

    @classmethod
    def from_context(
        cls, context: FeatureContext, settings: HazardSettings, at_risk: np.ndarray, rings: bool
    ) -> EdgeCorrection:
        """Use `settings.border`, or derive a margin if the model has `rings`."""
        if settings.border is not None:
            near = (context.edge_distance < settings.border) & (settings.border > 0)
            return cls(settings.border, near, None)
        margin, near, field = 0.0, np.zeros(len(at_risk), bool), None
        if rings and at_risk.any():
            reach = context.rings.reach
            field = remove_thin_axis(context.field, context.movie.positions, reach)
            distance = compute_edge_distances(context.movie, field)
            max_margin = np.quantile(distance[at_risk], MAX_MARGIN_FRACTION, method="lower")
            margin = float(np.clip(max_margin, 0, reach)) if np.isfinite(distance[0]) else 0.0
            near = distance < margin
        if settings.event == "disappearance" and np.isfinite(context.edge_distance[0]):
            # Within this distance every ending is censored, so no disappearance is observable.
            margin = max(margin, context.leaving_reach)
            near |= context.edge_distance < context.leaving_reach
        return cls(margin, near, field)

    def compute_visibility(
        self, context: FeatureContext, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of `rows` with clipped rings, and each ring's visible fraction."""
        if self.clipping_field is None:
            return np.empty(0, int), np.ones(1, np.float32)
        movie, field = context.movie, self.clipping_field
        clipped = np.flatnonzero(compute_edge_distances(movie, field, rows) < context.rings.reach)
        if movie.outline is None:
            fraction = compute_visible_fraction(
                movie.image_positions[rows[clipped]], context.rings, field
            )
        else:
            fraction = _sample_visible_fraction(context, rows[clipped], field)
        return clipped, np.maximum(fraction, MIN_VISIBLE_FRACTION)


def remove_thin_axis(field: Field, positions: np.ndarray, reach: float) -> Field:
    """Return `field` without edges in z if `positions` are a sheet with nothing above it."""
    if positions.shape[1] < 3 or np.ptp(positions[:, 0]) >= 2 * reach:
        return field
    return Field(np.r_[-np.inf, field.low[1:]], np.r_[np.inf, field.high[1:]], field.source)


def _sample_visible_fraction(context: FeatureContext, rows: np.ndarray, field: Field) -> np.ndarray:
    """Return the (rows, rings) fraction of points on each ring inside `field` and the outline."""
    movie, rings = context.movie, context.rings
    assert movie.outline is not None
    radii = rings.edges[1:] - rings.width / 2
    offsets = radii[:, None, None] * list_ray_directions(movie.ndim, OUTLINE_RAY_COUNT).T
    fraction = np.empty((len(rows), rings.count), np.float32)
    order = np.argsort(movie.frame[rows], kind="stable")
    for chunk in np.array_split(order, 1 + len(rows) // CHUNK_ROWS):
        context.runner.check()
        points = movie.image_positions[rows[chunk], None, None] + offsets
        inside = movie.outline.compute_inside(movie.frame[rows[chunk]], points)
        inside &= (
            field.compute_edge_distance(points.reshape(-1, movie.ndim)).reshape(inside.shape) >= 0
        )
        fraction[chunk] = inside.mean(axis=2)
    return fraction


def describe_field(field: Field, movie: Movie) -> str:
    """Return the finite bounds of `field` and their source, as text."""
    sides = [
        axis + f" from {low:.1f}" * (low > -np.inf) + f" up to {high:.1f}" * (high < np.inf)
        for axis, low, high in zip(movie.axes, field.low.tolist(), field.high.tolist(), strict=True)
        if np.isfinite([low, high]).any()
    ][::-1]
    sides += [f"inside the outline {movie.outline.name}"] if movie.outline else []
    source = {"given": "as given", "image": "from the image", "estimated": "estimated"}
    return f"{', '.join(sides) or 'no edge in reach of the cells'} ({source[field.source]})"
