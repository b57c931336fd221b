"""A fitted model: the calibrated probability of any link."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_cellfate.circuits.evaluation.logistic import to_log_odds
from napari_cellfate.circuits.graph.circuit import Circuit, Pairs
from napari_cellfate.circuits.latent.calibration import (
    FEATURES,
    build_calibration_features,
    measure_shared_partners,
)
from napari_cellfate.circuits.latent.model import Model, Parameters
from napari_cellfate.circuits.latent.pairs import build_batch


@dataclass(frozen=True, eq=False)
class Predictor:
    model: Model
    knots: np.ndarray
    draws: list[Parameters]
    """Embeddings that fit about equally well. Their probabilities are averaged."""
    calibration: np.ndarray | None = None
    """(relations, ·): the coefficients from `fit_calibration`."""

    def compute_log_odds(
        self, circuit: Circuit, relation: int, source: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        """Return the log odds of a link for each pair, in the relation with index `relation`."""
        ends = source, target
        if not self.model.directed[relation]:
            ends = np.minimum(source, target), np.maximum(source, target)
        batch, total = build_batch(circuit, self.knots, *ends), np.zeros(len(source))
        for draw in self.draws:
            # In double precision, the many unlikely pairs of a large graph keep their order.
            odds = self.model.compute_log_odds(draw, relation, batch).astype(float)
            total += 1 / (1 + np.exp(-odds.clip(-50, 50)))
        odds = to_log_odds(total / len(self.draws))
        if self.calibration is None:
            return odds
        coefficients = self.calibration[relation]
        extra = (
            [measure_shared_partners(circuit, source, target)]
            if len(coefficients) == len(FEATURES)
            else []
        )
        return build_calibration_features(odds, *extra) @ coefficients

    def predict_pairs(self, circuit: Circuit, pairs: Pairs) -> np.ndarray:
        """Return the (pairs, relations) log odds, with 0 where a pair is not in the relation."""
        odds = np.zeros((len(pairs), len(circuit.relations)))
        for index in range(odds.shape[1]):
            in_relation = pairs.is_in_relation(index)
            odds[in_relation, index] = self.compute_log_odds(
                circuit, index, pairs.source[in_relation], pairs.target[in_relation]
            )
        return odds

    def to_tables(self) -> dict[str, pd.DataFrame]:
        assert self.calibration is not None
        cell_values, shared = map(np.vstack, zip(*self.draws, strict=True))
        return {
            "cell_draws": pd.DataFrame(cell_values).rename(columns=str),
            "shared_draws": pd.DataFrame({"value": shared.ravel()}),
            "knots": pd.DataFrame({"distance": self.knots}),
            "calibration": pd.DataFrame(dict(zip(FEATURES, self.calibration.T, strict=False))),
        }

    @classmethod
    def from_tables(
        cls, model: Model, cell_count: int, tables: Mapping[str, pd.DataFrame]
    ) -> Predictor:
        shapes = [part.shape for part in model.allocate_parameters(cell_count)]
        parts = [
            np.ascontiguousarray(tables[name], np.float32).reshape(-1, *shape)
            for name, shape in zip(("cell_draws", "shared_draws"), shapes, strict=True)
        ]
        draws = list(map(Parameters, *parts, strict=True))
        return cls(
            model, tables["knots"]["distance"].to_numpy(), draws, tables["calibration"].to_numpy()
        )
