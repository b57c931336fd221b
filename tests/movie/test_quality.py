from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.io.read import read_movie
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.quality import check_quality


def test_each_planted_fault_is_found_at_its_detection():
    # id: mother, first frame, stop
    spans = {1: (None, 0, 5), 2: (1, 5, 25), 3: (1, 5, 7), 4: (2, 25, 30), 5: (2, 25, 30)}
    spans |= {6: (3, 7, 30), 7: (3, 7, 30), 8: (3, 7, 12), 9: (None, 0, 30)}
    table = pd.DataFrame(
        [
            (frame, id, mother, 20 * id + 0.1 * (frame * id % 3), 90 * (id == 9 and frame >= 20))
            for id, (mother, first, stop) in spans.items()
            for frame in range(first, stop)
            if (id, frame) not in ((6, 10), (6, 11))
        ],
        columns=["frame", "track_id", "parent_id", "x", "y"],
    )
    movie = movie_from_tracks(table.assign(y=table["y"] + 100))
    quality = check_quality(movie, (300, 300))
    suspects = quality.suspects
    assert suspects[["problem", "cell", "frame"]].values.tolist() == [
        ["short cycle", 3, 6],
        ["jump", 9, 20],
        ["many daughters", 3, 6],
        ["gap", 6, 12],
    ]
    assert np.array_equal(movie.frame[suspects["row"]], suspects["frame"])
    assert quality.endings == {"divided": 3, "movie ended": 5, "unknown": 1}
    assert quality.sentences()[0].startswith("9 cells and 3 divisions")


def test_fractions_of_matched_detections_and_tracked_masks():
    movie = movie_from_tracks(pd.DataFrame({"frame": range(4), "track_id": 1, "x": 1, "y": 1}))
    assert check_quality(movie).matched_detections is None
    untracked = pd.DataFrame({"frame": 0, "y": 5, "x": 5, "label": [8, 9, 0]})
    labelled = movie.detections.assign(label=[1, 1, 0, 1])
    quality = check_quality(replace(movie, detections=labelled, untracked=untracked))
    assert (quality.matched_detections, quality.tracked_masks) == (0.75, 0.6)


def test_published_counts(data):
    assert check_quality(read_movie(data / "erk" / "arcos_data_2.csv")).counts["gap"] == 55
    epidermis = check_quality(read_movie(data / "epidermis" / "tracks.csv"))
    assert epidermis.counts["many daughters"] == 8
    assert epidermis.endings["left"] + epidermis.endings["unknown"] == 448
    fused = next((data / "formats" / "trackmate-xml").glob("*_with_fusions*"))
    assert check_quality(read_movie(fused)).counts["merge"] == 3
