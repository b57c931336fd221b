"""Interactions such as `density*age`: products of two centred features."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.number_format import format_number
from napari_cellfate.features.compute import Variable
from napari_cellfate.hazard.design.samples import VariableSample
from napari_cellfate.hazard.design.terms import (
    Curve,
    Factor,
    Kernel,
    Levels,
    Product,
    Term,
    choose_ring_count,
)
from napari_cellfate.hazard.risk.feature_names import find_feature_name, split_interaction
from napari_cellfate.hazard.risk.table import TRACKED_TIMES, UNKNOWN_INDICATORS
from napari_cellfate.hazard.settings import HazardSettings


def build_interactions(
    settings: HazardSettings,
    terms: Sequence[Term],
    samples: Mapping[str, VariableSample],
    length_unit: str,
) -> dict[Product, VariableSample]:
    """Return the terms of each interaction in `settings.features`, with samples of their values.

    `terms` are the main effects. Raises `CellfateError` if an interaction lacks one of them.
    """
    known = {sample.variable.feature for sample in samples.values()}
    products: dict[Product, VariableSample] = {}
    pairs = {
        frozenset(pair): pair
        for name in reversed(settings.features or settings.default_features)
        if len(pair := [find_feature_name(p, known) for p in split_interaction(name, known)]) == 2
    }
    for pair in reversed(pairs.values()):
        feature = "*".join(pair)
        if settings.method == "paper":
            raise CellfateError(f"The paper's procedure has no interactions, such as '{feature}'.")
        factors = [_list_factors(settings, name, terms, samples, length_unit) for name in pair]
        if not all(factors):
            raise CellfateError(
                f"The interaction '{feature}' needs the effect of "
                f"'{pair[bool(factors[0])]}', which cannot be estimated. Leave it out."
            )
        products |= dict(_build_product(feature, each, samples) for each in product(*factors))
    return products


def list_main_effects(terms: Iterable[Term], features: Sequence[str]) -> np.ndarray:
    """Return a (features, features) mask whose row i marks the main effects of interaction i."""
    mask = np.zeros((len(features), len(features)), bool)
    for term in terms:
        for factor in term.factors if isinstance(term, Product) else ():
            mask[features.index(term.feature), features.index(factor.feature)] = True
    return mask


def _list_factors(
    settings: HazardSettings,
    feature: str,
    terms: Sequence[Term],
    samples: Mapping[str, VariableSample],
    length_unit: str,
) -> list[Factor]:
    """Return one factor for each number, level or neighbour count of the main effect `feature`."""
    factors, auxiliary = [], {*UNKNOWN_INDICATORS.values(), *TRACKED_TIMES.values()}
    for term in terms:
        is_count_curve = isinstance(term, Curve) and term.ring_count
        if term.feature != feature or term.name in auxiliary or is_count_curve:
            continue
        sample, unit, ring_count = samples[term.name], term.unit, 0
        if isinstance(term, Levels):
            factors += [
                Factor(term.name, feature, f"{term.name}={level}", 0, level, float(fraction))
                for level, fraction in zip(term.levels, term.fractions, strict=True)
            ]
            continue
        if isinstance(term, Kernel):
            ring_count = len(term.estimable_rings)
            if settings.selection:
                ring_count = choose_ring_count(sample.events, sample.rows, term.estimable_rings)
            radius = ring_count * (settings.ring_width or 1)
            unit = f"{unit} within {format_number(radius, length_unit, digits=4)}"
        values = sample.rows[:, :ring_count].sum(axis=1) if ring_count else sample.rows
        factors.append(
            Factor(term.name, feature, unit, ring_count, None, float(np.nanmean(values)))
        )
    return factors


def _build_product(
    feature: str, factors: Sequence[Factor], samples: Mapping[str, VariableSample]
) -> tuple[Product, VariableSample]:
    first, second = factors
    pair = samples[first.name], samples[second.name]
    if len(pair[0].shared_rows) != len(pair[1].shared_rows):
        raise CellfateError(
            f"The interaction '{feature}' needs '{first.name}' and '{second.name}' in every movie."
        )
    rows = first.centre_values(pair[0].shared_rows) * second.centre_values(pair[1].shared_rows)
    events = first.centre_values(pair[0].events) * second.centre_values(pair[1].events)
    if not np.ptp(rows):
        raise CellfateError(f"The interaction '{feature}' is the same in every row. Leave it out.")
    name = "*".join(f.name if f.level is None else f.unit for f in factors)
    unit = f"{first.unit} × {second.unit}"
    term = Product(name, feature, unit, float(rows.mean()), float(rows.std()), (first, second))
    variable = Variable(name, feature, unit, None)
    return term, VariableSample(variable, events, rows, pd.Series(dtype=int), rows)
