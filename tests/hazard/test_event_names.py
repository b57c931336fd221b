import pytest

from napari_cellfate.hazard.risk.metadata import format_event_noun


@pytest.mark.parametrize(
    ("label", "origin", "expected"),
    [
        ("off → on", "off", "onsets"),
        ("0 → 1", "0", "onsets"),
        ("on → off", "on", "on → off changes"),
        ("G1 → S", "G1", "G1 → S changes"),
        ("division", None, "divisions"),
        ("division", "G2", "divisions in state G2"),
    ],
)
def test_only_switching_on_is_an_onset(label, origin, expected):
    assert format_event_noun(label, origin) == expected
