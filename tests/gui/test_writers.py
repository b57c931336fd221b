from pathlib import Path

import numpy as np
import pytest
from napari.layers import Tracks
from random_tracks import get_links

from napari_cellfate.io.images.rasterise import rasterise_detections
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.read import read_movie
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.masks import attach_image, attach_masks


def test_our_layers_are_saved_alone_and_together(viewer, load, family, tmp_path):
    dots = rasterise_detections(family, (family.cell + 5).astype(np.uint8), "masks")
    masks = Stack(np.array([dots.read_frame(frame) for frame in range(10)])[:, None], ("masks",))
    pixels = np.concatenate([masks.data, 2 * masks.data], axis=1)
    image = Stack(pixels, ("H2B", "GFP"), Calibration("µm", (0.5, 0.5), 0.25))
    movie = attach_image(attach_masks(family, masks), image)
    load(movie)
    viewer.add_points([[1, 2, 3]], name="my/points")

    written = viewer.layers.save(str(tmp_path / "all"))
    names = {"image.ome.tif", "states.ome.tif", "tracks.csv", "my_points.csv"}
    assert (
        {Path(file).name for file in written}
        == {f.name for f in (tmp_path / "all").glob("[!.]*")}
        == names
    )
    read = read_movie(tmp_path / "all/tracks.csv", image=tmp_path / "all/image.ome.tif")
    assert (get_links(read), read.calibration) == (get_links(movie), movie.calibration)
    assert read.image.channels == ("H2B", "GFP")
    assert np.array_equal(np.asarray(read.image.data), pixels)

    viewer.layers["cells"].save(str(tmp_path / "cells.ome.tif"))
    states = read_stack(tmp_path / "cells.ome.tif")
    assert [states.read_frame(frame)[20, 14] for frame in (3, 5, 6)] == [0, 1, 2]

    viewer.layers.selection = {viewer.layers["tracks"], viewer.layers["GFP"]}
    viewer.layers.save(str(tmp_path / "run.geff"), selected=True)
    assert get_links(read_movie(tmp_path / "run.geff")) == get_links(movie)
    assert (tmp_path / "run-image.ome.tif").exists()


@pytest.mark.parametrize("name", ["t.csv", "t.geff", "t.ctc"])
def test_any_tracks_layer_keeps_its_lineage_and_overwrites_nothing(tmp_path, name):
    data = np.array([[7, 0, 5, 5], [8, 1, 2, 2], [9, 1, 8, 8]])
    layer = Tracks(data, graph={8: [7], 9: [7]}, scale=(1, 0.5, 0.5))
    layer.save(str(tmp_path / name))
    read = read_movie(tmp_path / name)
    assert read.cells["mother"].tolist() == [-1, 0, 0]
    assert read.positions[:, 0].tolist() == [2.5, 1, 4]
    with pytest.raises(OSError, match="already holds"):
        layer.save(str(tmp_path / name))
