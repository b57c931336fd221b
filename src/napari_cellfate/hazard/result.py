"""The result of a hazard fit."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.result import Outline, Result
from napari_cellfate.hazard.effect_record import SHARE_PREFIX
from napari_cellfate.hazard.narrative.methods import describe_methods
from napari_cellfate.hazard.narrative.outline import build_hazard_outline
from napari_cellfate.hazard.narrative.phrases import format_question
from napari_cellfate.hazard.settings import HazardSettings


@dataclass(frozen=True, eq=False)
class HazardResult(Result[HazardSettings]):
    """The result of `fit_hazard` or `fit_plate`.

    Attributes
    ----------
    settings : HazardSettings
        The settings of the run.
    summary : dict
        The counts, selected features and notes, as written to `summary.json`.
    tables : dict of str to pandas.DataFrame
        The tables by name, such as `coefficients` and `kernel`.
    """

    kind = "hazard"
    title = "Hazard"
    settings_type = HazardSettings
    reported = (
        "coefficients",
        "range",
        "variation",
        "conditions",
        "by_condition",
        "fates",
        "unselected",
        "comparison",
        "thresholds",
        "kernel",
        "sisters",
        "movies",
        "skipped",
        "lineage_edits",
        "left_out",
    )
    exported = (
        *reported,
        "smooth",
        "rates",
        "incidence",
        "calibration",
        "path",
        "validation",
        "field",
        "inherited",
        "decisions",
        "model",
    )

    @property
    def coefficients(self) -> pd.DataFrame:
        """The weight, 95% interval, inclusion frequency and unit of each effect."""
        return self.tables["coefficients"]

    @property
    def kernel(self) -> pd.DataFrame:
        """The weight and 95% interval of each ring of each neighbour feature."""
        return self.tables["kernel"]

    @property
    def selected(self) -> list[str]:
        """The names of the features with strong evidence."""
        return list(self.summary["selected"])

    @property
    def rate_unit(self) -> str:
        """The unit of a rate, such as "per h"."""
        return f"per {self.summary['time_unit']}"

    @property
    def ranges(self) -> dict[str, tuple[float, float, float]]:
        """Each selected neighbour feature's interaction range, with its 95% interval."""
        rows = self.tables.get("range", pd.DataFrame()).itertuples(index=False)
        return {feature: (radius, low, high) for feature, radius, low, high in rows}

    def get_detection_values(
        self, movie: int, what: Literal["hazard", "residual", "place", "ancestry", "decided"]
    ) -> np.ndarray:
        """Return a fitted value for each detection of a movie.

        Parameters
        ----------
        movie : int
            The index of the movie in the fit.
        what : {"hazard", "residual", "place", "ancestry", "decided"}
            A residual is the local excess of events over the fit, in standard errors. "place" and
            "ancestry" are the random effects' factors on the rate, and "decided" is the probability
            that the cell has decided by its next frame; they exist where the model has them.

        Returns
        -------
        numpy.ndarray
            Shape (detections,); NaN where the detection is not at risk.

        Raises
        ------
        CellfateError
            If the model has no such value.
        """
        if what not in self.tables["rows"]:
            raise CellfateError(f"The fitted model has no '{what}' values.")
        rows = _select_rows(self.tables["rows"], "movie", movie)
        values = np.full(self.summary["detections"][movie], np.nan)
        values[rows["detection"]] = rows[what]
        return values

    def explain(self, movie: int, cell: int) -> pd.DataFrame:
        """Return one cell's hazard over time, with the contribution of each feature.

        Parameters
        ----------
        movie : int
            The index of the movie in the fit.
        cell : int
            The index of the cell in that movie.

        Returns
        -------
        pandas.DataFrame
            `time`, `hazard`, `event` and each `share:FEATURE`, for each row at risk. The shares
            sum to the hazard before it is clipped at zero, or to its logarithm.
        """
        rows = _select_rows(_select_rows(self.tables["rows"], "movie", movie), "cell", cell)
        shares = [column for column in rows if column.startswith(SHARE_PREFIX)]
        return rows[["time", "hazard", "event", *shares]].reset_index(drop=True)

    @property
    def question(self) -> str:
        """The question, such as "What drives division?"."""
        return format_question(self.settings, self.summary)

    def build_outline(self) -> Outline:
        """Return the verdict, findings, checks and bookkeeping."""
        return build_hazard_outline(self.settings, self.summary, self.tables)

    def sentences(self) -> list[str]:
        """Return the verdict, then the findings and their caveats, one sentence or two per item."""
        return self.build_outline().to_sentences()

    def methods(self) -> str:
        """Return a methods paragraph that describes what was run."""
        return describe_methods(self.settings, self.summary, self.tables)


def _select_rows(rows: pd.DataFrame, column: str, value: int) -> pd.DataFrame:
    """Return the `rows` where `column` equals `value`; they must be sorted by `column`."""
    keys = rows[column].to_numpy()
    start, stop = np.searchsorted(keys, np.array([value, value + 1], keys.dtype))
    return rows.iloc[start:stop]
