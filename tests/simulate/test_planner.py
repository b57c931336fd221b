import numpy as np
import pytest
from scipy import stats

import napari_cellfate as cf
from napari_cellfate.simulate.power_curve import MARGIN_OFFSET, PowerCurve


def test_a_weaker_effect_needs_a_larger_study():
    settings = cf.PlanSettings(founders=60, runs=5, most_movies=4, duration=44)
    strong, weak = (cf.plan_study(settings.replace(effect=effect)) for effect in (0.01, 1e-5))
    assert strong.summary["onsets"] > 50
    assert strong.sentences()[0].startswith("You need about")
    assert weak.summary == {"movies": None, "onsets": None}
    assert weak.tables["power"]["movies"].tolist() == [1, 4]
    assert "Power" in cf.report_html(weak)


@pytest.mark.parametrize("sd", [0.8, 1.0, 1.3])
def test_the_interval_covers_the_size_that_the_normal_power_formula_gives(sd):
    rng, sizes = np.random.default_rng(0), np.array([12, 16, 20, 25, 25, 30, 30, 40])
    expected = np.ceil(((MARGIN_OFFSET + sd * stats.norm.ppf(0.8)) / 0.9) ** 2)
    margins = rng.normal(0.9 * np.sqrt(sizes) - MARGIN_OFFSET, sd, (400, len(sizes)))
    counts, low, high = np.transpose(
        [PowerCurve.from_margins(sizes, each).estimate_movie_count(0.8) for each in margins]
    )
    assert np.median(counts) == pytest.approx(expected, rel=0.1)
    assert np.mean((low <= expected) & (expected <= high)) > 0.9
