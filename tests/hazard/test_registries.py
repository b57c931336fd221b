"""A link or a selection method is one class and one registry entry."""

from typing import get_args

import numpy as np
import pytest
from colonies import simulate_small_colony

import napari_cellfate as cf
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.selection.evidence import Evidence
from napari_cellfate.hazard.selection.method import SelectionMethod, SelectionResult
from napari_cellfate.hazard.selection.registry import METHODS


class FirstFeature(SelectionMethod):
    def select_columns(self, design, full_model, runner):
        mask = np.arange(len(design.features)) == 0
        evidence = [Evidence("strong" if is_kept else "none") for is_kept in mask]
        return SelectionResult(design.get_column_mask(mask), mask, evidence, 1.0 * mask)

    def describe_selection(self, settings, summary):
        return "The first feature was kept."


@pytest.mark.parametrize(("field", "registry"), [("link", LINKS), ("method", METHODS)])
def test_the_settings_offer_exactly_the_registered_names(field, registry):
    assert get_args(cf.HazardSettings.model_fields[field].annotation) == tuple(registry)


def test_a_registered_method_selects_and_describes_itself(monkeypatch):
    monkeypatch.setitem(METHODS, "exact", FirstFeature())
    result = cf.fit_hazard(simulate_small_colony(), cf.HazardSettings(state="state"))
    assert result.selected == ["time"]
    assert "The first feature was kept." in result.methods()
