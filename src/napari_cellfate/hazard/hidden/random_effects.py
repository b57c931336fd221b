"""The spatial field and the inherited factor of all movies, with their fitted posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import diags_array

from napari_cellfate.hazard.hidden.component import Component
from napari_cellfate.hazard.hidden.conjugate_gradients import solve_conjugate_gradients
from napari_cellfate.hazard.hidden.coupling import factorise_components, get_exact_component
from napari_cellfate.hazard.hidden.inherited_factor import InheritedFactor
from napari_cellfate.hazard.hidden.posterior import Posterior
from napari_cellfate.hazard.hidden.segments import Segments
from napari_cellfate.hazard.hidden.spatial_field import SpatialField, choose_grids

MIN_GRID_SPACING = 1.0
"""In cell spacings."""
VALUES_PER_SOLVE = 4_000_000
"""Columns are solved in batches of at most this many values, which bounds the memory."""
PROJECTION_TOLERANCE = 1e-5


def build_components(
    segments: Sequence[Segments], event_count: float, row_count: int
) -> list[Component]:
    """Return the inherited factor and, if cells have neighbours and spread out, the field."""
    first_cells = np.cumsum([0, *(len(each.mother) for each in segments)])
    pairs = list(zip(segments, first_cells, strict=False))
    mother = np.concatenate([np.where(s.mother < 0, -1, s.mother + first) for s, first in pairs])
    inherited = InheritedFactor(mother, np.concatenate([s.cell + first for s, first in pairs]))
    spacings = [each.spacing for each in segments if each.spacing > 0]
    if not spacings:
        return [inherited]
    positions = [each.positions for each in segments]
    # The bounds ignore stray detections, which would otherwise coarsen the grid.
    bounds = [
        np.quantile(p, [0.001, 0.999], axis=0) if len(p) else np.zeros((2, p.shape[1]))
        for p in positions
    ]
    grids = choose_grids(bounds, MIN_GRID_SPACING * np.median(spacings), event_count, row_count)
    if max(grid.node_count for grid in grids) == 1:
        return [inherited]
    durations = np.concatenate([each.duration for each in segments])
    kin_distance = inherited.compute_kin_distance(np.concatenate(positions), durations)
    return [SpatialField(grids, positions, kin_distance), inherited]


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """`posterior` holds the components that the data support, and has at least one."""

    segments: Sequence[Segments]
    posterior: Posterior

    def get_component[C: Component](self, kind: type[C]) -> C | None:
        """Return the component of this `kind`, if the posterior has it."""
        return next((each for each in self.posterior.means if isinstance(each, kind)), None)

    def get_node_means(self, component: Component) -> np.ndarray:
        """Return the posterior means of `component`, centred over the time at risk."""
        means = self.posterior.means[component]
        return means - np.average(component.design @ means, weights=self._durations)

    def get_segment_means(self, component: Component) -> np.ndarray:
        return component.design @ self.get_node_means(component)

    @cached_property
    def _durations(self) -> np.ndarray:
        return np.concatenate([each.duration for each in self.segments])

    @cached_property
    def segment_means(self) -> np.ndarray:
        """The posterior mean of each segment's total random effect."""
        parts = (component.design @ mean for component, mean in self.posterior.means.items())
        return sum(parts, np.zeros(len(self.posterior.expected)))

    @cached_property
    def multipliers(self) -> np.ndarray:
        """Each segment's factor on the rate, with a mean of 1 over each movie's time at risk."""
        factors = np.exp(self.posterior.get_log_multipliers())
        parts = zip(self.split_by_movie(factors), self.segments, strict=True)
        return np.concatenate(
            [f / np.average(f, weights=s.duration + 1e-12) for f, s in parts if len(f)]
        )

    def split_by_movie(self, values: np.ndarray) -> list[np.ndarray]:
        """Split `values`, which has one entry for each segment."""
        return np.split(values, np.cumsum([len(each.cell) for each in self.segments])[:-1])

    def fit_segments(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the part of each column that the random effects would absorb.

        `sums` holds each segment's (segments, columns) weighted sums, and `weights` their weights.
        The last column is the response. Each movie's mean multiplier is held at 1, so that the
        uncertain level of the random effects does not widen the intervals of additive weights.
        """
        mass = self._durations * self.multipliers
        fitted = self._solve_columns(np.column_stack((sums, mass.astype(sums.dtype))), weights)
        parts = map(self.split_by_movie, (fitted, mass, self.segment_means))
        for part, movie_mass, means in zip(*parts, strict=True):
            totals = movie_mass.astype(part.dtype) @ part
            totals[-2] -= movie_mass @ means
            if totals[-1] > 0:
                part -= np.outer(part[:, -1], totals / totals[-1])
        return np.ascontiguousarray(fitted[:, :-1])

    def _solve_columns(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return Z H⁻¹ Zᵀ `sums`, where H is the joint posterior precision."""
        project = self._build_projection(weights)
        fitted, width = np.empty_like(sums), max(VALUES_PER_SOLVE // len(sums), 1)
        for start in range(0, sums.shape[1], width):
            fitted[:, start : start + width] = project(sums[:, start : start + width].astype(float))
        return fitted

    def _build_projection(self, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the operator Z H⁻¹ Zᵀ. With both components, the tree is eliminated exactly."""
        hyperparameters = self.posterior.hyperparameters
        factorisations = factorise_components(hyperparameters, weights)
        exact = get_exact_component(hyperparameters)
        solve = factorisations[exact].solve
        field = next((each for each in hyperparameters if each is not exact), None)
        if field is None:
            return lambda sums: exact.design @ solve(exact.transpose @ sums)
        weighted = field.transpose @ diags_array(weights)
        prior = field.build_prior_precision(field.compute_prior(hyperparameters[field])[0])
        precision, coupling = prior + weighted @ field.design, weighted @ exact.design

        def project_sums(sums: np.ndarray) -> np.ndarray:
            by_cell = exact.transpose @ sums
            nodes = solve_conjugate_gradients(
                lambda values: precision @ values - coupling @ solve(coupling.T @ values),
                factorisations[field].solve,
                field.transpose @ sums - coupling @ solve(by_cell),
                PROJECTION_TOLERANCE,
            )
            fitted = field.design @ nodes
            fitted += exact.design @ solve(by_cell - coupling.T @ nodes)
            return np.asarray(fitted)

        return project_sums

    def compute_variance(self, kind: type[Component]) -> float:
        """Return the prior variance of a component's log rate, or 0 if it was not kept."""
        component = self.get_component(kind)
        return float(np.exp(2 * self.posterior.hyperparameters[component][0])) if component else 0.0
