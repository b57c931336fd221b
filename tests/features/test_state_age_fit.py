"""`state-age` as a default candidate, on a cycle with two timers and one memoryless step."""

import pytest
from colonies import simulate_cycle

import napari_cellfate as cf


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"from_state": "G1", "to_state": "S"}, ["state-age"]),
        ({"from_state": "S", "to_state": "G2"}, []),
        ({"from_state": "G2", "event": "division"}, ["state-age"]),
    ],
)
def test_state_age_is_selected_for_the_timers_only(event, expected):
    result = cf.fit_hazard(simulate_cycle(0), cf.HazardSettings(state="phase", **event))
    assert "state-age" in result.summary["candidates"]
    assert result.selected == expected


def test_rows_with_an_unseen_entry_stay_at_risk():
    movie = simulate_cycle(1, frame_count=50)
    settings = cf.HazardSettings(state="phase", from_state="S", to_state="G2", selection=False)
    plain = cf.fit_hazard(movie, settings.replace(features=("time",)))
    for name in ("state-age", "mother-state-time"):
        result = cf.fit_hazard(movie, settings.replace(features=(name,)))
        assert result.summary["at_risk"] == plain.summary["at_risk"]
        assert result.coefficients["feature"].str.startswith(f"{name}-unknown").any()
