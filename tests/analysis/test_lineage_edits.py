import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from random_tracks import generate_track_tables

import napari_cellfate as cf
from napari_cellfate.gui.undo_stack import UndoStack
from napari_cellfate.movie.lineage_edit import DESCRIPTIONS

STATES = cf.StateSettings(
    marker="marker", threshold=50, hysteresis=0, min_duration=2, bleaching=False
)


@given(generate_track_tables(ndim=2), st.integers(0, 10_000))
def test_random_edits_can_be_undone_saved_and_reopened(tmp_path_factory, table, seed):
    random, history, fingerprints = np.random.default_rng(seed), UndoStack(), []
    movie = cf.movie_from_tracks(table.assign(marker=10.0 + 90 * (table["name"] % 5 > 1)))
    movie = cf.with_region(movie, "half", np.tri(130, dtype=bool))
    analysis = cf.Analysis().with_movies([movie]).with_states(STATES)
    for _ in range(12):
        current = analysis.movies[0]
        (cell, other), frame = random.choice(current.cells["id"], 2), random.choice(current.frames)
        action = str(random.choice([*DESCRIPTIONS, "set onset", "exclude", "ending"]))
        try:
            if action in DESCRIPTIONS:
                changed = analysis.with_edit(0, cf.LineageEdit(action, cell, frame, other))
            else:
                value = {"set onset": "on", "ending": "died"}.get(action, "")
                changed = analysis.with_correction(0, cf.Correction(action, cell, frame, value))
        except cf.CellfateError:
            continue
        history.push_step(action, analysis)
        fingerprints.append(current.fingerprint)
        analysis = changed
    (entry,) = analysis.entries
    expected = cf.call_states(cf.edit_lineage(movie, entry.source.edits), STATES)
    np.testing.assert_array_equal(entry.calling.movie.states.codes, expected.states.codes)

    path = tmp_path_factory.mktemp("edits") / "saved.cellfate"
    cf.save_analysis(analysis, path)
    (reopened,) = cf.open_analysis(path).entries
    assert reopened.manual_work == entry.manual_work
    assert reopened.movie.fingerprint == entry.movie.fingerprint
    pd.testing.assert_frame_equal(reopened.movie.detections, entry.movie.detections)
    for fingerprint in fingerprints[::-1]:
        analysis = history.pop_step(analysis)
        del analysis.movies[0].__dict__["fingerprint"]
        assert analysis.movies[0].fingerprint == fingerprint


def test_corrections_follow_their_detections():
    table = pd.DataFrame({"frame": [0, 1, 2, 3, 0, 1, 2, 3, 4], "track_id": [1] * 4 + [2] * 5})
    movie = cf.movie_from_tracks(table.assign(x=table["track_id"], y=0.0))
    analysis = (
        cf.Analysis().with_movies([movie]).with_correction(0, cf.Correction("ending", 1, 0, "died"))
    )
    swapped = analysis.with_edit(0, cf.LineageEdit("swap", 1, 2, 2))
    assert swapped.entries[0].corrections == (cf.Correction("ending", 2, 0, "died"),)
    assert swapped.movies[0].cells["ending"].tolist() == ["movie ended", "died"]
    assert not analysis.with_edit(0, cf.LineageEdit("swap", 1, 4, 2)).entries[0].corrections
