"""From a tracker's file to a saved fit and back, in real windows."""

import numpy as np

from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.dock import open_dock
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.settings import ColonySettings

SPOT = (
    '<Spot ID="{0.Index}" FRAME="{0.frame}" POSITION_T="{0.time}" POSITION_X="{0.x}" '
    'POSITION_Y="{0.y}" POSITION_Z="0" VISIBILITY="1" MEAN_INTENSITY_CH1="{0.marker}"/>'
)
EDGE = '<Edge SPOT_SOURCE_ID="{}" SPOT_TARGET_ID="{}"/>'


def write_trackmate(path):
    """A simulated colony with a noisy marker, laid out as TrackMate saves it."""
    movie = simulate_colony(ColonySettings(founders=50, size=450, duration=20, frame_interval=1))
    noise = np.random.default_rng(0).normal(0, 9, len(movie.frame))
    spots = movie.detections.assign(marker=20 + 80 * movie.get_measurement("state") + noise)
    frames = "".join(
        f'<SpotsInFrame frame="{frame}">'
        + "".join(SPOT.format(spot) for spot in present.itertuples())
        + "</SpotsInFrame>"
        for frame, present in spots.groupby("frame")
    )
    rows = np.flatnonzero(movie.previous >= 0)
    lineage, tracks, visible = movie.cells["lineage"].to_numpy()[movie.cell[rows]], "", ""
    for founder in np.unique(lineage):
        edges = (EDGE.format(movie.previous[row], row) for row in rows[lineage == founder])
        tracks += f'<Track TRACK_ID="{founder}">{"".join(edges)}</Track>'
        visible += f'<TrackID TRACK_ID="{founder}"/>'
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?><TrackMate version="7.11.1">'
        f'<Model spatialunits="micron" timeunits="h"><AllSpots>{frames}</AllSpots>'
        f"<AllTracks>{tracks}</AllTracks><FilteredTracks>{visible}</FilteredTracks>"
        "</Model></TrackMate>"
    )
    return path


def get_visible_state(viewer, docks):
    """What the user sees."""
    session = Session.from_viewer(viewer)
    return {
        "layers": [layer.name for layer in viewer.layers],
        "colours": session.colouring.codes.tolist(),
        "frame and selection": (session.frame, session.selection),
        "settings": docks["States"].form.value,
        "threshold": docks["States"].histogram.line.value(),
        "corrections": docks["States"].correcting.table.table.values.tolist(),
        "cells": docks["Lineage"].table.table.to_csv(),
        "trace": np.round(docks["Lineage"].trace.curve.getData(), 9).tolist(),
        "question": docks["Hazard"].question.settings.replace(ring_width=None),
        "fitted with": session.analysis.results["hazard"].settings,
        "sentences": docks["Hazard"].view.sentences.text(),
        "table": docks["Hazard"].view.table.table.to_csv(),
        "figures": docks["Hazard"].view.figure_chooser.count(),
        "drawn": len(docks["Hazard"].view.canvas.figure.axes),
        "current": docks["Hazard"].view.current,
    }


def test_call_correct_fit_save_close_and_reopen(
    viewer, make_viewer, session, dock, wait_until_idle, choose, tmp_path
):
    viewer.open(write_trackmate(tmp_path / "tracks.xml"), plugin="napari-cellfate")
    docks = {name: dock(name) for name in ("Data", "Lineage", "States", "Hazard")}
    docks["States"].form.editors["marker"].value = "MEAN_INTENSITY_CH1"
    wait_until_idle()

    cells = docks["Lineage"].table.table
    cell = cells.query("becomes == 'on' and in_frame < last_frame").index[0]
    docks["Lineage"].table.chosen.emit(cell)
    session.show_frame(session.frame + 1)
    docks["States"].correcting.set_onset.click()
    wait_until_idle()
    assert docks["Lineage"].table.table["in_frame"][cell] == cells["in_frame"][cell] + 1

    docks["Hazard"].question.form.set_fields(resamples=10, folds=3)
    docks["Hazard"].fit.click()
    wait_until_idle()
    assert session.analysis.results["hazard"].summary["events"] > 0
    choose(tmp_path / "colony.cellfate")
    docks["Data"].save.click()
    wait_until_idle()
    before = get_visible_state(viewer, docks)
    assert before["current"] and len(before["corrections"]) == 1
    viewer.close()

    other = make_viewer()
    other.open(tmp_path / "colony.cellfate", plugin="napari-cellfate")
    docks = {name: open_dock(other, name) for name in docks}
    wait_until_idle(Session.from_viewer(other))
    assert get_visible_state(other, docks) == before

    docks["States"].correcting.remove_onset.click()
    wait_until_idle(Session.from_viewer(other))
    assert "Out of date" in docks["Hazard"].view.stale.text()
