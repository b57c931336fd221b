"""The interface of a selection method, and its result."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.design.term_builder import ModelForm
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.selection.evidence import Evidence, grade_features
from napari_cellfate.hazard.selection.full_model import FullModel
from napari_cellfate.hazard.settings import HazardSettings


@dataclass(frozen=True, eq=False)
class SelectionResult:
    """The columns of the final model, with the evidence for each feature."""

    used: np.ndarray
    """The mask of the columns that are fitted, including those that only adjust the others."""
    reported: np.ndarray
    """The mask of the features whose weights are not shrunk, and whose shapes are estimated."""
    evidence: Sequence[Evidence]
    inclusion: np.ndarray
    """The fraction of the resamples that select each feature; NaN without selection."""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)


class SelectionMethod(ABC):
    """A stateless procedure that selects columns of a design."""

    objective: ClassVar[str] = "likelihood"
    """What the fit maximises, as written in the methods paragraph."""

    def get_model_form(self, link: Link) -> ModelForm:
        """Return the likelihood and terms that this method uses for the requested `link`."""
        return ModelForm(link)

    @abstractmethod
    def select_columns(
        self, design: Design, full_model: FullModel, runner: Runner
    ) -> SelectionResult:
        """Select among the estimable features of `full_model`."""

    @abstractmethod
    def describe_selection(self, settings: HazardSettings, summary: Mapping[str, Any]) -> str:
        """Return the sentences of the methods paragraph that describe the selection."""


def select_all_features(design: Design, full_model: FullModel, runner: Runner) -> SelectionResult:
    """Return the result that fits and reports every estimable feature."""
    estimable, evidence = full_model.estimable, grade_features(design, full_model, runner)
    inclusion = np.full(len(design.features), np.nan)
    return SelectionResult(design.get_column_mask(estimable), estimable, evidence, inclusion)
