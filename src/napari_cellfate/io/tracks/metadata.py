"""Read the columns that hold one value per movie: calibration, condition and treatment time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.tables.columns import get_column_unit
from napari_cellfate.io.units import get_hours_per_unit, get_micrometres_per_unit

METADATA_ROLES = ("condition", "replicate", "treatment_time", "unit", "pixel_x", "pixel_y",
                  "pixel_z", "interval")  # fmt: skip


@dataclass(frozen=True, eq=False)
class TableMetadata:
    """The per-movie values in one movie's `table`, whose columns have the given `roles`."""

    table: pd.DataFrame
    roles: dict[str, str]
    name: str

    @cached_property
    def levels(self) -> dict[str, Any]:
        """The distinct values in each metadata role that has a column."""
        roles = filter(self.roles.__contains__, METADATA_ROLES)
        return {role: self.table[self.roles[role]].dropna().unique() for role in roles}

    def get_value(self, role: str) -> Any:
        """Return the only value in `role`, or None if it has none or several."""
        levels = self.levels.get(role, ())
        return levels[0] if len(levels) == 1 else None

    def get_unit(self, role: str) -> str:
        """Return the unit of the column in `role`, or ""."""
        return get_column_unit(self.table, self.roles[role]) if role in self.roles else ""

    def get_number(self, role: str, minimum: float = 0) -> float | None:
        """Return the only value in `role`, which must exceed `minimum`, or None if it has none."""
        if not len(self.levels.get(role, ())):
            return None
        value = pd.to_numeric(self.get_value(role), errors="coerce")
        if not minimum < value < np.inf:
            raise CellfateError(
                f"{self.name}: '{self.roles[role]}' must be one number for the whole movie, but it "
                f"is {format_list(self.levels[role], 4)}. Correct or rename the column."
            )
        return float(value)

    def get_pixel_size(self, axis: str) -> float | None:
        """Return the pixel size along `axis` in µm, or None."""
        size = self.get_number(f"pixel_{axis}")
        return size and size * (get_micrometres_per_unit(self.get_unit(f"pixel_{axis}")) or 1)

    def get_frame_interval(self, default_unit: str | None) -> float | None:
        """Return the frame interval in hours, or None if it or its unit is unknown."""
        interval = self.get_number("interval")
        hours_per_unit = get_hours_per_unit(self.get_unit("interval") or default_unit)
        return interval * hours_per_unit if interval and hours_per_unit else None
