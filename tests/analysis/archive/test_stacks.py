"""Images and masks in a saved analysis."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import napari_cellfate as cf
from napari_cellfate.common.errors import CellfateWarning
from napari_cellfate.movie.calibration import Stack

TRACKS = pd.DataFrame({"frame": [0, 1], "track_id": 1, "x": 3, "y": 3})


def build_stack(value):
    return Stack(np.full((2, 1, 8, 8), value, np.uint8), ("channel",), cf.Calibration())


def test_a_moved_image_is_given_only_to_its_own_movie(tmp_path):
    movies = []
    for value in (1, 2):
        file = tmp_path / f"well{value}/image.tif"
        cf.write_stack(build_stack(value), file)
        movie = cf.movie_from_tracks(TRACKS, name=file.parent.name)
        movies.append(cf.attach_image(movie, cf.read_stack(file)))
    cf.save_analysis(cf.Analysis().with_movies(movies), tmp_path / "a.cellfate")
    (tmp_path / "well1/image.tif").unlink()
    (tmp_path / "well2/image.tif").rename(tmp_path / "image.tif")
    first, second = cf.open_analysis(tmp_path / "a.cellfate").movies
    assert [movie.image.read_frame(0).max() for movie in (first, second)] == [0, 2]
    assert first.notes[-1].startswith("Not reopened")


def test_masks_of_any_size_are_stored_and_a_large_image_warns(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_cellfate.analysis.archive.writer.MAX_STORED_BYTES", 10)
    movie = replace(
        cf.attach_masks(cf.movie_from_tracks(TRACKS), build_stack(1)), image=build_stack(9)
    )
    with pytest.warns(CellfateWarning, match="too large to store"):
        cf.save_analysis(cf.Analysis().with_movies([movie]), tmp_path / "a.cellfate")
    (reopened,) = cf.open_analysis(tmp_path / "a.cellfate").movies
    assert reopened.masks.read_frame(1).max() == 1
