"""The data that a sampler is given, after the geometry and the weights have been chosen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_cellfate.circuits.graph.circuit import Circuit, Relation

UNLABELLED = -1
MIDLINE = 2
IS_CONTRALATERAL = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]], bool)
"""By the side codes of two cells. A pair with a midline cell counts as ipsilateral."""


class Stratum(NamedTuple):
    """A relation, or its ipsilateral or contralateral half. Each has its own block parameters."""

    relation: Relation
    relation_index: int
    includes: np.ndarray
    """(side codes, side codes): whether pairs of cells with these codes belong to the stratum."""


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """Everything that the types are inferred from."""

    circuit: Circuit
    """Its positions are the coordinates on which links depend, and its weights are counts."""
    traits: np.ndarray
    """(cells, traits): values that are Gaussian within a type, with NaN where missing."""
    labels: np.ndarray
    """Each cell's known class, or `UNLABELLED`. No type contains two classes."""
    sides: np.ndarray
    """Each cell's side code: 0, 1 or `MIDLINE`. Without a side column, all are 0."""
    weighted: tuple[bool, ...]
    """For each relation, whether the default likelihood uses its weights."""

    @classmethod
    def from_circuit(cls, circuit: Circuit) -> ModelInputs:
        """Return inputs that use only the links and the positions of `circuit`."""
        count = len(circuit)
        return cls(
            circuit,
            np.empty((count, 0)),
            np.full(count, UNLABELLED),
            np.zeros(count, np.uint8),
            (False,) * len(circuit.relations),
        )

    def with_coordinates(self, coordinates: np.ndarray) -> ModelInputs:
        """Return these inputs with the (cells, 0 to 3) `coordinates` as the positions."""
        columns = dict(zip("zyx"[3 - coordinates.shape[1] :], coordinates.T, strict=True))
        cells = self.circuit.cells[["id"]].assign(**columns)
        return replace(self, circuit=replace(self.circuit, cells=cells))

    def constrain_types(self, types: np.ndarray, max_types: float) -> np.ndarray:
        """Return `types` with one type for each known class, and at most `max_types` in all."""
        class_count = self.labels.max() + 1
        types = (class_count + types) % min(max_types, class_count + types.max() + 1)
        return np.unique(np.where(self.labels < 0, types, self.labels), return_inverse=True)[1]

    @cached_property
    def strata(self) -> list[Stratum]:
        strata = []
        for index, relation in enumerate(self.circuit.relations):
            if not self.sides.any():
                strata.append(Stratum(relation, index, np.ones((1, 1), bool)))
                continue
            ends = self.sides[relation.source], self.sides[relation.target]
            for includes, name in ((~IS_CONTRALATERAL, "same"), (IS_CONTRALATERAL, "other")):
                half = relation.select_links(includes[ends])
                strata.append(
                    Stratum(replace(half, name=f"{relation.name} ({name} side)"), index, includes)
                )
        return strata
