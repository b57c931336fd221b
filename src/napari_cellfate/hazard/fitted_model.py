"""A fitted model as plain data: JSON in `summary["model"]`, and arrays in the table `model`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from napari_cellfate.hazard.design.terms import (
    Curve,
    Factor,
    Kernel,
    Levels,
    Line,
    Product,
    Term,
    get_column_spans,
)
from napari_cellfate.hazard.inference.depletion import Depletion, estimate_depletion
from napari_cellfate.hazard.inference.hidden_causes import summarise_hidden_causes
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.risk.metadata import Event, Geometry

VERSION = 1
TERM_TYPES: dict[str, type[Term]] = {
    "line": Line,
    "curve": Curve,
    "levels": Levels,
    "kernel": Kernel,
    "product": Product,
}
ESTIMATES = ("weights", "covariance", "unshrunk_weights", "unshrunk_covariance")


@dataclass(frozen=True)
class Baseline:
    """The level of a group of movies: rate = mean rate × `factor` × link(η + `offset`)."""

    condition: str | None
    """None stands for all movies."""
    is_treated: bool
    offset: float
    factor: float


@dataclass(frozen=True)
class ModelDescription:
    """The JSON part of a fitted model, apart from its terms."""

    geometry: Geometry
    event: Event
    features: tuple[str, ...]
    """The features to compute, without interactions."""
    shrunk_features: tuple[str, ...]
    """The neighbour features without evidence, whose weights are shrunk."""
    mean_rate: float
    frame_interval: float
    """The mean Δt of the fitted rows."""
    margin: float
    """The median distance from the field's edge within which cells were not at risk."""
    critical_value: float
    random_effect_sd: float
    """The standard deviation of the log rate between places and lineages together."""
    depletion: Depletion
    delay: float
    delay_stages: int
    baselines: tuple[Baseline, ...]
    """Empty if each frame had its own baseline."""
    ranges: dict[str, tuple[float, float]]
    """The least and greatest value of each number, or of each count over all rings."""
    levels: dict[str, list[str]]
    eventless: dict[str, list[Any]]
    """As in `Specification`."""


_DESCRIPTION = TypeAdapter(ModelDescription)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """What prediction needs of a fit. It holds no random effect of any place or lineage."""

    description: ModelDescription
    terms: tuple[Term, ...]
    weights: np.ndarray
    """Shape (columns,), for the intercept and then the standardised columns of `terms`."""
    covariance: np.ndarray
    unshrunk_weights: np.ndarray
    """The estimates without the shrinkage of `description.shrunk_features`."""
    unshrunk_covariance: np.ndarray

    @cached_property
    def spans(self) -> dict[Term, slice]:
        return get_column_spans(self.terms)

    def find_baseline(self, condition: str | None, is_treated: bool) -> Baseline:
        """Return the baseline of `condition` if it was fitted, or else that of all movies."""
        return max(
            (each for each in self.description.baselines if each.condition in (condition, None)),
            key=lambda each: (each.condition == condition, each.is_treated == is_treated),
        )

    @classmethod
    def from_fit(cls, model: Model) -> FittedModel:
        design, specification = model.design, model.design.specification
        hidden, ranges, levels = summarise_hidden_causes(design), {}, {}
        names = [term.name for term in design.terms if not isinstance(term, Product)]
        names = list(dict.fromkeys([*names, *specification.eventless]))
        for name in names:
            sample = specification.samples[name]
            if isinstance(sample.rows, pd.Categorical):
                levels[name] = list(sample.counts.index)
            else:
                values = np.concatenate((sample.rows, sample.events))
                values = values.sum(axis=1) if values.ndim == 2 else values
                ranges[name] = float(np.nanmin(values)), float(np.nanmax(values))
        description = ModelDescription(
            specification.geometry,
            specification.event,
            tuple(dict.fromkeys(specification.samples[name].variable.feature for name in names)),
            tuple(
                {
                    k.feature: None
                    for k, s in design.kernels.items()
                    if model.unshrunk.columns[s.start]
                }
            ),
            float(specification.rate),
            float(sum(specification.event_counts) / specification.rate)
            / sum(specification.row_counts),
            float(np.median([movie.margin for movie in specification.movies])),
            model.critical_value,
            math.hypot(hidden["spatial_sd"], hidden["lineage_sd"]),
            estimate_depletion(model),
            design.delay.mean,
            design.delay.stage_count,
            () if design.settings.per_frame_baseline else _average_baselines(model),
            ranges,
            levels,
            {name: np.array(values).tolist() for name, values in specification.eventless.items()},
        )
        unshrunk = model.unshrunk.w, model.unshrunk.covariance
        return cls(description, tuple(design.terms), model.w, model.covariance, *unshrunk)

    def to_json(self) -> dict[str, Any]:
        """Return the description and the terms, without their arrays, as JSON values."""
        kinds = {term_type: kind for kind, term_type in TERM_TYPES.items()}
        terms = [
            {"kind": kinds[type(term)]}
            | {name: value for name, value in asdict(term).items() if not _is_array(value)}
            for term in self.terms
        ]
        description = _DESCRIPTION.dump_python(self.description, mode="json")
        plain_terms = to_jsonable_python(terms, fallback=lambda scalar: scalar.item())
        return {"version": VERSION, **description, "terms": plain_terms}

    def tabulate_arrays(self) -> pd.DataFrame:
        """Return one row for each element of each array. The `column` of a vector is -1."""
        arrays, parts = {name: getattr(self, name) for name in ESTIMATES}, []
        for index, term in enumerate(self.terms):
            arrays |= {f"term{index}.{k}": v for k, v in asdict(term).items() if _is_array(v)}
        for name, array in arrays.items():
            row, *column = np.indices(array.shape).reshape(array.ndim, -1)
            values = {"column": column[0] if column else -1, "value": array.ravel().astype(float)}
            parts.append(pd.DataFrame({"array": name, "row": row, **values}))
        return pd.concat(parts, ignore_index=True)

    @classmethod
    def from_plain_data(cls, saved: Mapping[str, Any], table: pd.DataFrame) -> FittedModel:
        """Invert `to_json` and `tabulate_arrays`.

        Damaged data raise `ValueError`, `LookupError` or `TypeError`.
        """
        if saved["version"] > VERSION:
            raise ValueError("a newer napari-cellfate saved it")
        arrays, terms = _restore_arrays(table), []
        for index, values in enumerate(map(dict, saved["terms"])):
            prefix = f"term{index}."
            values |= {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            if "factors" in values:
                values["factors"] = tuple(Factor(**factor) for factor in values["factors"])
            terms.append(TERM_TYPES[values.pop("kind")](**values))
        column_count = 1 + sum(term.column_count for term in terms)
        estimates = [arrays[name] for name in ESTIMATES]
        if [each.shape for each in estimates] != 2 * [(column_count,), (column_count,) * 2]:
            raise ValueError(f"its terms have {column_count} columns, but its weights do not")
        return cls(_DESCRIPTION.validate_python(saved), tuple(terms), *estimates)


def _average_baselines(model: Model) -> tuple[Baseline, ...]:
    """Average the strata by exposure: over all movies, and over each condition's."""
    design = model.design
    conditions = np.array([movie.condition for movie in design.specification.movies], object)
    strata = design.strata.assign(
        offset=model.theta[design.column_count :], condition=conditions[design.strata["movie"]]
    ).query("exposure > 0")
    baselines = []
    for condition, subset in [(None, strata), *strata.groupby("condition", sort=False)]:
        for part, group in subset.groupby("part"):
            offset, factor, exposure = group["offset"], group["factor"], group["exposure"]
            if design.link.is_log_scale:
                offset, factor = 0 * offset, factor * np.exp(offset)
            mean_offset = float(np.average(offset, weights=exposure * factor))
            mean_factor = float(np.average(factor, weights=exposure))
            baselines.append(Baseline(condition, bool(part), mean_offset, mean_factor))
    return tuple(baselines)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _restore_arrays(table: pd.DataFrame) -> dict[str, np.ndarray]:
    arrays = {}
    for name, rows in table.sort_values(["row", "column"]).groupby("array"):
        values, width = rows["value"].to_numpy(float), int(rows["column"].max()) + 1
        if not np.isfinite(values).all():
            raise ValueError(f"the array '{name}' has a missing value")
        arrays[str(name)] = values.reshape(-1, width) if width else values
    return arrays
