"""The typed description of a reported effect, which the tables and the sentences both use."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

SHARE_PREFIX = "share:"
"""The prefix of the columns that hold each feature's contribution to a row's hazard."""

type EffectKind = Literal["baseline", "slope", "curve", "level", "kernel", "interaction"]


@dataclass(frozen=True)
class EffectRecord:
    """What one row of `coefficients` measures. Records are saved in `summary["effects"]`."""

    name: str
    kind: EffectKind
    """A "curve" is reported by its average slope, and a "kernel" by its top hat."""
    step: str = ""
    """The change in the feature to which the weight refers, such as "neighbour within 70 µm"."""
    reference: str = ""
    """The level with which a "level" is compared."""

    def format_unit(self, effect_unit: str) -> str:
        """Return the `unit` column, given the link's `effect_unit`."""
        if self.kind == "level":
            return f"{effect_unit}, against {self.reference}"
        return f"{effect_unit} per {self.step}" if self.step else effect_unit


def get_effect_record(summary: Mapping[str, Any], name: str) -> EffectRecord:
    """Return the record of the coefficient `name` from a result's `summary`."""
    return EffectRecord(**next(fields for fields in summary["effects"] if fields["name"] == name))


def find_candidate(coefficient: str, candidates: Collection[str]) -> str:
    """Return the one of `candidates` to which a `coefficient` such as "phase=S" or "x" belongs."""
    if coefficient in candidates:
        return coefficient
    owners = (name for name in candidates if coefficient.startswith(f"{name}="))
    axis, at, lag = coefficient.partition("@")
    return next(owners, f"position{at}{lag}" if axis in ("x", "y", "z") else coefficient)
