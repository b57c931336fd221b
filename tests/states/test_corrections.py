import pytest
from states.lineages import build_lineage, format_states

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.states.calling import call_states
from napari_cellfate.states.corrections import Correction, apply_corrections
from napari_cellfate.states.settings import StateSettings

MARKER = StateSettings(marker="m", threshold=50, min_duration=2, bleaching=False)


@pytest.mark.parametrize(
    ("before", "correction", "after"),
    [
        ("____^^ ^^ ^^", ("set onset", "a", 2), "__^^^^ ^^ ^^"),
        ("__^^^^ ^^ ^^", ("set onset", "a", 5), "_____^ ^^ ^^"),
        ("__^^^^ ^^ ^^", ("set onset", "a", 2), "__^^^^ ^^ ^^"),
        ("___?__ __ _^^", ("set onset", "a", 2), "__^?^^ ^^ ^^^"),
        ("^^^^^^ ^^ ^^", ("set onset", "a", 2), "__^^^^ ^^ ^^"),
        ("____^^ ^^ ^^", ("set onset", "aa", 7), "______ _^ ^^"),
        ("_^^___ __^^__ __", ("set onset", "aa", 7), "_^^___ _^^^__ __"),
        ("____^^ ^^ ^^", ("remove onset", "a", 0), "______ __ __"),
        ("_^^__^^__ __ __", ("remove onset", "a", 4), "_^^______ __ __"),
        ("______ ^^ ^^", ("remove onset", "ab", 7), "______ ^^ __"),
        ("____^^ ^^ ^^", ("remove onset", "ab", 7), "____^^ ^^ ^^"),
    ],
)
def test_an_onset_moves_appears_or_goes_with_its_descendants(before, correction, after):
    names = ["a", "aa", "ab"]
    called = call_states(build_lineage(**dict(zip(names, before.split(), strict=True))), MARKER)
    untouched = format_states(called)
    corrected = apply_corrections(called, [Correction(*correction, "on")])
    assert format_states(corrected) == dict(zip(names, after.split(), strict=True))
    assert format_states(called) == untouched


def test_a_corrected_onset_is_an_event_and_does_not_flicker_for_neighbours():
    called = call_states(build_lineage(a="____^^^", b="_______"), MARKER)
    made = [Correction("set onset", "a", 2, "on"), Correction("set onset", "b", 6, "on")]
    corrected = apply_corrections(called, made)
    assert format_states(corrected, "confirmed") == {"a": "__^^^^^", "b": "______^"}
    assert corrected.states.decidable[[1, 12]].all()


def test_an_onset_of_a_middle_state_leaves_the_later_ones():
    movie = build_lineage(a="AAABBCC").with_states("text")
    assert format_states(apply_corrections(movie, [Correction("set onset", "a", 1, "B")])) == {
        "a": "ABBBBCC"
    }


def test_exclusions_and_endings():
    movie = build_lineage(a="__", aa="_", ab="___", b="_____")
    made = [
        Correction("exclude", "aa", value="lineage"),
        Correction("include", "ab"),
        Correction("ending", "aa", value="lost"),
    ]
    corrected = apply_corrections(movie, made)
    cells = corrected.cells.set_index("id")
    assert cells["excluded"].to_dict() == {"a": True, "aa": True, "ab": False, "b": False}
    assert cells.loc["aa", "ending"] == "lost"
    assert corrected.fingerprint != movie.fingerprint
    assert not movie.cells["excluded"].any()


@pytest.mark.parametrize(
    ("correction", "message"),
    [
        (Correction("exclude", 7), "no cell 7"),
        (Correction("set onset", "a", 9, "on"), "lives from frame 0 to 3"),
        (Correction("ending", "a", value="died"), "movie ended"),
        (Correction("ending", "a", value="eaten"), "cannot end"),
    ],
)
def test_impossible_corrections_are_refused(correction, message):
    with pytest.raises(CellfateError, match=message):
        apply_corrections(call_states(build_lineage(a="____"), MARKER), [correction])
