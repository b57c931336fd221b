"""How a variable enters the model: as a line, a curve, levels, or a kernel over rings."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.linalg import eigh

from napari_cellfate.features.compute import Variable

CURVE_POINTS = 1024


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """The design columns of one variable."""

    name: str
    feature: str
    unit: str

    @property
    @abstractmethod
    def column_count(self) -> int: ...

    @abstractmethod
    def fill_columns(self, values: Any, out: np.ndarray) -> None:
        """Write the standardised columns for `values` to `out`, of shape (rows, column_count)."""

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The variables on which the columns depend."""
        return (self.name,)

    def read_values(self, variables: Mapping[str, Variable], rows: np.ndarray) -> Any:
        """Return the argument of `fill_columns` for the indices `rows` of `variables`."""
        return variables[self.name].values.take(rows, axis=0)


def get_column_spans(terms: Sequence[Term]) -> dict[Term, slice]:
    """Return the column slice of each of `terms`, which follow the intercept."""
    stops = 1 + np.cumsum([term.column_count for term in terms], dtype=int)
    return {t: slice(stop - t.column_count, stop) for t, stop in zip(terms, stops, strict=True)}


@dataclass(frozen=True, eq=False)
class Line(Term):
    """A linear term. A missing value, such as a founder's age, is imputed as the mean."""

    centre: float
    scale: float

    @property
    def column_count(self) -> int:
        return 1

    def fill_columns(self, values: np.ndarray, out: np.ndarray) -> None:
        out[:, 0] = np.where(np.isnan(values), 0, (values - self.centre) / self.scale)


@dataclass(frozen=True)
class Factor:
    """One side of an interaction: a number, a neighbour count or the indicator of a level."""

    name: str
    feature: str
    unit: str
    ring_count: int
    """For a neighbour feature, the number of inner rings that are summed; otherwise 0."""
    level: str | None
    centre: float

    def centre_values(self, values: Any) -> np.ndarray:
        """Return the factor minus its mean for the variable's `values`; 0 where it is unknown."""
        if self.level is not None:
            values = np.asarray(values == self.level)
        elif self.ring_count:
            values = sum_inner_rings(values, self.ring_count)
        return np.nan_to_num(values - self.centre)


@dataclass(frozen=True, eq=False)
class Product(Line):
    """An interaction: a linear term in the product of two centred factors."""

    factors: tuple[Factor, Factor]

    @property
    def variable_names(self) -> tuple[str, ...]:
        return tuple(factor.name for factor in self.factors)

    def read_values(self, variables: Mapping[str, Variable], rows: np.ndarray) -> np.ndarray:
        first, second = (
            factor.centre_values(variables[factor.name].values.take(rows, axis=0))
            for factor in self.factors
        )
        return np.asarray(first * second)


@dataclass(frozen=True, eq=False)
class Curve(Line):
    """A linear column followed by the nonlinear columns of a natural cubic spline.

    The columns are uncorrelated over the data, so the linear weight is the average slope. A ridge
    of `roughness[k]` on spline column k penalises the integral of f″².
    """

    low: float
    high: float
    knots: np.ndarray
    """From 0 at `low` to 1 at `high`."""
    knot_values: np.ndarray
    """Shape (knots, spline columns)."""
    roughness: np.ndarray
    ring_count: int
    """For a neighbour feature, the number of inner rings whose summed count is the argument; the
    linear part then belongs to the `Kernel`. Otherwise 0.
    """

    @classmethod
    def from_knots(
        cls, line: Line, sample: np.ndarray, knots: np.ndarray, ring_count: int = 0
    ) -> Curve:
        """Extend `line` with a spline on `knots`, orthogonalised over the values in `sample`."""
        low, high = knots[0], knots[-1]
        knots = (knots - low) / (high - low)
        spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        grid = np.linspace(0, 1, CURVE_POINTS)
        mass = np.bincount(_get_grid_indices(sample, low, high), minlength=CURVE_POINTS) + 1e-6
        # Scale curvature by the knot spacing, so that a sparse tail does not oversmooth a peak.
        spacing = np.interp(grid, knots, np.gradient(knots))
        basis, curvature = spline(grid), spline(grid, 2) * spacing[:, None] ** 1.5
        spread = basis.T @ (basis * (mass / mass.sum())[:, None])
        roughness, directions = eigh(curvature.T @ curvature, spread)
        relative = np.maximum(roughness[2:], 1e-9) / max(roughness[2], 1e-9)
        return cls(
            **vars(line),
            low=low,
            high=high,
            knots=knots,
            knot_values=directions[:, 2:],
            roughness=relative,
            ring_count=ring_count,
        )

    @cached_property
    def spline_basis(self) -> np.ndarray:
        """Shape (CURVE_POINTS + 1, spline columns), on an even grid; the last row is for NaN."""
        spline = CubicSpline(self.knots, self.knot_values, bc_type="natural")
        basis = spline(np.linspace(0, 1, CURVE_POINTS))
        return np.vstack((basis, np.zeros(basis.shape[1]))).astype(np.float32)

    @property
    def column_count(self) -> int:
        return len(self.roughness) + (not self.ring_count)

    def fill_columns(self, values: np.ndarray, out: np.ndarray) -> None:
        if self.ring_count:
            values = sum_inner_rings(values, self.ring_count)
        else:
            super().fill_columns(values, out)
        out[:, -len(self.roughness) :] = self.evaluate_spline(values)

    def evaluate_spline(self, values: np.ndarray) -> np.ndarray:
        """Return the spline columns at `values`."""
        return self.spline_basis.take(_get_grid_indices(values, self.low, self.high), axis=0)


def sum_inner_rings(counts: np.ndarray, ring_count: int) -> np.ndarray:
    """Sum the first `ring_count` columns of `counts`, of shape (rows, rings)."""
    return np.asarray(counts @ (np.arange(counts.shape[1]) < ring_count).astype(np.float32))


def choose_ring_count(events: np.ndarray, rows: np.ndarray, estimable_rings: np.ndarray) -> int:
    """Return the number of rings in the disc with the largest standardised excess in `events`."""
    excess = np.cumsum(events.mean(axis=0) - rows.mean(axis=0))
    contrast = np.abs(excess) / np.maximum(rows.cumsum(axis=1).std(axis=0), 1e-3)
    return 1 + int(np.argmax(contrast * estimable_rings))


def _get_grid_indices(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return the nearest grid index of each of `values`, or `CURVE_POINTS` for NaN."""
    # A saved model's Python floats would otherwise leave float32 `values` less precise.
    index = np.clip(
        (values - np.float64(low)) * ((CURVE_POINTS - 1) / (high - low)), 0, CURVE_POINTS - 1
    )
    return np.where(np.isnan(values), CURVE_POINTS, index + 0.5).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Levels(Term):
    """A categorical term with one indicator column for each level except `reference`."""

    reference: str
    levels: list[str]
    fractions: np.ndarray

    @property
    def column_count(self) -> int:
        return len(self.levels)

    @property
    def scale(self) -> np.ndarray:
        return np.sqrt(self.fractions * (1 - self.fractions))

    def fill_columns(self, values: pd.Categorical, out: np.ndarray) -> None:
        member = np.asarray(values.categories, str)[:, None] == np.array(self.levels)
        out[:] = ((member - self.fractions) / self.scale).astype(np.float32)[values.codes]


@dataclass(frozen=True, eq=False)
class Kernel(Term):
    """A spatial kernel over rings. With nested discs, each weight is a step between two rings."""

    estimable_rings: np.ndarray
    """For each ring, whether its weight can be estimated."""
    ring_basis: np.ndarray
    """Shape (rings, columns): maps ring counts to columns, and weights to kernel values."""
    mean_counts: np.ndarray

    @classmethod
    def from_sample(
        cls, variable: Variable, sample: np.ndarray, estimable_rings: np.ndarray, nested: bool
    ) -> Kernel:
        """Standardise discs (if `nested`) or single rings over the ring counts in `sample`."""
        ring = np.arange(len(estimable_rings))[:, None]
        inside = (
            ring <= np.flatnonzero(estimable_rings)
            if nested
            else ring == np.flatnonzero(estimable_rings)
        )
        ring_basis = (inside & estimable_rings[:, None]).astype(float)
        ring_basis /= np.maximum((sample @ ring_basis).std(axis=0), 1e-3)
        return cls(
            variable.name,
            variable.feature,
            variable.unit,
            estimable_rings,
            ring_basis,
            sample.mean(0, np.float64),
        )

    @property
    def column_count(self) -> int:
        return int(self.ring_basis.shape[1])

    @property
    def centres(self) -> np.ndarray:
        """The mean that is subtracted from each column."""
        return self.mean_counts @ self.ring_basis

    def fill_columns(self, values: np.ndarray, out: np.ndarray) -> None:
        out[:] = values @ self.ring_basis - self.centres
