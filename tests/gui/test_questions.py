import pandas as pd
import pytest

SPANS = [(0, 3), (3, 6), (3, 6), *[(0, 6)] * 9]
TABLE = pd.DataFrame(
    [(f, n + 1, 10.0 * n, 9.0 * (n % 3)) for n, span in enumerate(SPANS) for f in range(*span)],
    columns=["frame", "track_id", "x", "y"],
)


def test_each_ambiguity_is_asked_in_turn(tmp_path, dock, session, wait_until_idle):
    track, frame = TABLE["track_id"], TABLE["frame"]
    table = TABLE.assign(frame=5 * frame, site=track % 2, discard=track == 5)
    table.assign(ancestor=track.isin([2, 3]) * 1).to_csv(tmp_path / "a.csv", index=False)
    TABLE.assign(time_s=frame).to_csv(tmp_path / "b.csv", index=False)
    data = dock("Data")

    def click_answer(question, label):
        assert data.questions.isVisible() and question in data.questions.text.text()
        next(button for button in data.questions.buttons if label in button.text()).click()
        wait_until_idle()

    data.opener.open([tmp_path / "a.csv"])
    wait_until_idle()
    assert session.movie is None
    click_answer("steps of 5", "is one image")
    click_answer("'site'", "labels cells")
    click_answer("'ancestor'", "mother's track id")
    click_answer("'discard'", "only a measurement")
    assert not data.questions.isVisible()
    assert session.movie.info().items() >= {"frames": 6, "divisions": 1, "cells": 12}.items()
    assert not session.movie.unread_columns

    data.opener.open([tmp_path / "b.csv"])
    wait_until_idle()
    click_answer("exactly 1 s", "1 s apart")
    assert session.movie.calibration.frame_interval == pytest.approx(1 / 3600)
    assert not data.questions.isVisible()
