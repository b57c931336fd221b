"""Files as the trackers wrote them, against counts made independently of the readers."""

import numpy as np
import pytest
from random_tracks import get_links

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.read import is_track_file, read_movie, read_movies
from napari_cellfate.io.sources import find_sources

XML = "formats/trackmate-xml"
COUNTS = {
    "epidermis/tracks.csv": {"detections": 4728, "cells": 1151, "divisions": 404, "frames": 15},
    "epidermis/ctc": {"cells": 1053, "divisions": 335},
    "erk/*.csv": {"detections": 24667, "cells": 133, "divisions": 0, "frames": 200},
    "fucci/*.csv": {"detections": 12317, "cells": 130, "divisions": 59},
    "btrack/tracks.h5": {
        "detections": 52581,
        "cells": 409,
        "divisions": 110,
        "frames": 500,
        "ndim": 2,
    },
    "btrack/tracks.csv": {
        "detections": 52581,
        "cells": 409,
        "divisions": 110,
        "frames": 500,
        "ndim": 2,
    },
    "bacteria/*.csv": {"detections": 6433, "cells": 816, "divisions": 382},
    "ecoli-images/laptrack_track_df.csv": {"divisions": 14, "frames": 20},
    f"{XML}/*pad.xml": {"detections": 526, "divisions": 71, "frames": 23, "ndim": 2},
    f"{XML}/*fusions.xml": {"detections": 526, "divisions": 74},
    f"{XML}/FakeTracks.xml": {"detections": 84},
    # One of its 134 spots is in no track, so it is a neighbour and not a detection.
    f"{XML}/*gap_closing.xml": {"detections": 133},
    f"{XML}/*merging.xml": {"detections": 183, "divisions": 2},
    "formats/mamut/*.xml": {"detections": 2430, "divisions": 6, "ndim": 3},
    "formats/trackmate-csv/spots.csv": {"detections": 9343, "cells": 73},
    # Six of its 285 tracks are an only child, which is the same cell continuing.
    "formats/ctc/*RES": {"cells": 279, "divisions": 106, "frames": 92},
    "formats/geff/*.geff": {"detections": 526, "divisions": 71, "frames": 23, "ndim": 2},
    "formats/ultrack/*.csv": {"detections": 126, "cells": 30, "divisions": 14},
    "formats/motile/*.csv": {"detections": 8601, "cells": 263, "divisions": 61},
    "formats/ilastik/*.csv": {"detections": 7929, "cells": 535, "divisions": 208},
    "formats/imaris/*Position.csv": {"detections": 29535, "cells": 321, "ndim": 3},
    "formats/mtrackj/*.csv": {"detections": 2771, "cells": 107, "divisions": 44},
}


@pytest.fixture
def file(data):
    return lambda pattern: next(data.glob(pattern))


@pytest.mark.parametrize("pattern", COUNTS)
def test_counts(file, pattern):
    assert is_track_file(file(pattern))
    assert read_movie(file(pattern)).info().items() >= COUNTS[pattern].items()


def test_cellprofiler_holds_two_movies(file):
    movies = read_movies(file("formats/cellprofiler/*.xz"))
    assert [movie.info()["frames"] for movie in movies] == [47, 47]
    assert sum(len(movie.frame) for movie in movies) == 15225


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("formats/cellprofiler/*.csv", "no positions"),
        ("formats/ctc/Ecoli*.txt", "no positions"),
        ("formats/imaris/*Intensity*.csv", "ends in Position"),
        ("ecoli-images/masks.tif", "not track ids"),
        ("ecoli-images/phase.tif", "not a label image"),
    ],
)
def test_refusals(file, pattern, cause):
    with pytest.raises(CellfateError, match=cause):
        read_movie(file(pattern))


def test_one_experiment_reads_the_same_from_xml_and_geff(file):
    xml, geff = read_movie(file(f"{XML}/*pad.xml")), read_movie(file("formats/geff/*.geff"))
    assert get_links(xml) == get_links(geff)
    assert np.allclose(xml.time, geff.time)
    assert xml.calibration.pixel_size == (0.06587, 0.06587)
    assert xml.calibration.frame_interval == pytest.approx(5 / 60)


def test_what_is_kept_beside_the_tracks(file):
    assert len(read_movie(file(f"{XML}/*fusions.xml")).merges) == 3
    assert len(read_movie(file(f"{XML}/*merging.xml")).merges) == 1
    assert len(read_movie(file(f"{XML}/*gap_closing.xml")).untracked) == 1
    assert len(read_movie(file("formats/ilastik/*.csv")).untracked) == 10331 - 7929
    assert read_movie(file("formats/mtrackj/*.csv")).calibration.frame_interval == 0.5
    imaris = read_movie(file("formats/imaris/*Position.csv"))
    assert (imaris.frames[0], imaris.calibration.length_unit) == (0, "µm")
    intensity = imaris.measurements.set_index("ID")["Intensity Mean Ch=3 Img=1"]
    assert intensity[94185] == 16.6481


def test_masks(file):
    movie = read_movie(
        file("ecoli-images/*track_df.csv"),
        masks=file("ecoli-images/masks.tif"),
        image=file("ecoli-images/phase.tif"),
    )
    assert (movie.detections["label"] == movie.measurements["label"]).all()
    skin = read_movie(file("epidermis/tracks.csv"), masks=file("epidermis/labels.tif")).detections
    matched = skin[skin["label"] > 0]
    assert len(matched) > 4400
    assert (matched["label"] == matched["track_id"]).mean() > 0.999
    assert read_movie(file("nuclei-images/example_label.tif")).info()["frames"] == 6


@pytest.mark.parametrize("folder", ["btrack", "formats/imaris", "formats/trackmate-csv"])
def test_a_trackers_folder_is_one_movie(data, folder):
    assert len(find_sources(data / folder)) == 1
