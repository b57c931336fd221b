"""GEFF, btrack, TrackMate and Cell Tracking Challenge files, in their writers' layouts."""

import ntpath

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from geff.core_io import write_arrays
from geff_spec import Axis, GeffMetadata

from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.io.read import read_movie, read_movies
from napari_cellfate.io.write import write_tracks
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.calibration import Calibration

TRACK = {"t": [0, 1, 5], "y": [10.0] * 3, "x": [10.0, 11.0, 12.0]}


def write_graph(path, nodes=TRACK, edges=((0, 1), (1, 2)), edge_flags=None, time=None, space=None):
    def encode_properties(columns):
        return {name: {"values": np.array(v), "missing": None} for name, v in columns.items()}

    axes = [Axis(name="t", type="time", **time or {})]
    axes += [Axis(name=name, type="space", **space or {}) for name in "yx"]
    metadata = GeffMetadata(
        directed=True, axes=axes, node_props_metadata={}, edge_props_metadata={}
    )
    edge_properties = encode_properties({"solution": edge_flags} if edge_flags else {})
    ids = np.arange(len(nodes["t"]))
    write_arrays(path, ids, encode_properties(nodes), np.array(edges), edge_properties, metadata)
    return path


def test_only_the_solution_of_a_candidate_graph_is_read(tmp_path):
    nodes = {"t": [0, 1, 1, 1], "y": [1.0] * 4, "x": [1.0, 2, 3, 4]}
    nodes["solution"] = [True, False, True, True]
    edges, flags = [(0, 1), (0, 2), (0, 3)], [True, False, True]
    movie = read_movie(write_graph(tmp_path / "a.geff", nodes, edges, flags))
    assert movie.detections[["cell", "x"]].to_numpy().tolist() == [[0, 1], [0, 4], [1, 3]]
    assert movie.untracked is None and "solution" not in movie.measurements


def test_geff_scales_and_offsets_survive_saving_and_fit_the_image(tmp_path):
    time = {"unit": "frame", "scale": 30, "scaled_unit": "minute", "offset": 600}
    space = {"unit": "pixel", "scale": 0.5, "scaled_unit": "micrometer", "offset": 100}
    write_tracks(
        read_movie(write_graph(tmp_path / "a.geff", time=time, space=space)), tmp_path / "b.geff"
    )
    tifffile.imwrite(tmp_path / "image.tif", np.zeros((6, 20, 20), np.uint8))
    for path in (tmp_path / "a.geff", tmp_path / "b.geff"):
        movie = read_movie(path)
        assert (movie.frame.tolist(), movie.time.tolist()) == ([0, 1, 5], [10, 10.5, 12.5])
        assert movie.positions[:, 1].tolist() == [105, 105.5, 106]
        assert read_movie(path, image=tmp_path / "image.tif").positions[0].tolist() == [5, 5]


def test_geff_units(tmp_path):
    movie = read_movie(write_graph(tmp_path / "a.geff", space={"unit": "centimeter"}))
    assert (movie.positions[0, 1], movie.calibration.length_unit) == (1e5, "µm")
    movie = read_movie(write_graph(tmp_path / "b.geff", space={"scale": 0.5}))
    assert movie.positions[0, 1] == 5 and "taken as µm" in movie.notes[0]


def test_each_graph_in_a_store_is_a_movie(tmp_path):
    write_graph(tmp_path / "s.zarr/a.geff")
    write_graph(tmp_path / "s.zarr/well/tracks", edges=[(0, 1)])
    assert [len(movie.cells) for movie in read_movies(tmp_path / "s.zarr")] == [1, 2]


def test_column_names_survive_geff_on_any_file_system(tmp_path):
    names = ["GFP/RFP", "GFP*RFP", "GFP_RFP", "Area", "area", "aux", "zarr.json", "a" * 300]
    table = pd.DataFrame({"frame": [0, 1], "track_id": 1, "x": 1.0, "y": 1.0})
    movie = movie_from_tracks(table.assign(**{name: i for i, name in enumerate(names)}))
    write_tracks(movie, tmp_path / "a.geff")
    assert read_movie(tmp_path / "a.geff").measurements[names].equals(movie.measurements)
    stored = [path.name.casefold() for path in (tmp_path / "a.geff/nodes/props").iterdir()]
    assert len(set(stored)) == len(stored) and not any(map(ntpath.isreserved, stored))


@pytest.mark.parametrize("expression", ["area>100", "area>=200.5"])
def test_btrack_references_index_the_filtered_objects(tmp_path, expression):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        objects, tracks = (file.create_group(f"{n}/obj_type_1") for n in ("objects", "tracks"))
        objects["coords"] = [[t, x, 50, 0, 0] for t, x in [(0, 50), (1, 51), (2, 400), (2, 52)]]
        objects["properties/area"] = [200, 200, 9, 200]
        tracks["tracks"], tracks["map"], tracks["LBEPR"] = [0, 1, 2], [[0, 3]], [[1, 0, 2, 1, 1, 0]]
        tracks.attrs["f_expr"] = expression
    movie = read_movie(tmp_path / "a.h5")
    assert movie.positions[:, 1].tolist() == [50, 51, 52] and movie.untracked is None


def test_trackmate_positions_in_print_inches_are_pixels(tmp_path):
    spots = "".join(
        f'<Spot ID="{n}" FRAME="{n}" POSITION_X="0.5" POSITION_Y="1" POSITION_Z="0"/>'
        for n in (0, 1)
    )
    (tmp_path / "a.xml").write_text(
        f'<TrackMate><Model spatialunits="inch" timeunits="sec">{spots}<Track TRACK_ID="0">'
        '<Edge SPOT_SOURCE_ID="0" SPOT_TARGET_ID="1"/></Track></Model><ImageData '
        'pixelwidth="0.01" pixelheight="0.01" voxeldepth="1" timeinterval="1"/></TrackMate>'
    )
    movie = read_movie(tmp_path / "a.xml")
    assert (movie.positions[0].tolist(), movie.calibration) == ([100, 50], Calibration())


@pytest.mark.parametrize("first", [1, 5])
def test_ctc_frames_are_the_numbers_in_the_file_names(tmp_path, first):
    masks, images = tmp_path / "01_RES", tmp_path / "01"
    masks.mkdir(), images.mkdir()
    (masks / "res_track.txt").write_text(f"1 {first} {first + 2} 0\n")
    for frame in range(first, first + 3):
        tifffile.imwrite(masks / f"mask{frame:03}.tif", np.pad(np.ones((4, 4), np.uint16), 2))
        tifffile.imwrite(images / f"t{frame:03}.tif", np.full((8, 8), frame, np.uint8))
    save_analysis(
        Analysis().with_movies([read_movie(masks, image=images)]), tmp_path / "a.cellfate"
    )
    (movie,) = open_analysis(tmp_path / "a.cellfate").movies
    assert movie.frames.tolist() == [first, first + 1, first + 2]
    assert [movie.image.read_frame(frame)[0, 0] for frame in movie.frames] == movie.frames.tolist()
    assert movie.masks.read_frame(first + 2).max() == 1


def test_one_second_a_frame_is_uncalibrated_in_a_graph_and_in_its_image(tmp_path):
    path = write_graph(tmp_path / "a.geff", {**TRACK, "t": [0, 1, 2]}, time={"unit": "second"})
    image = tmp_path / "a.tif"
    metadata = {"axes": "TYX", "finterval": 1}
    tifffile.imwrite(image, np.zeros((6, 20, 20), np.uint8), imagej=True, metadata=metadata)
    for movie in (read_movie(path), read_movie(write_graph(tmp_path / "b.geff"), image=image)):
        assert movie.calibration.frame_interval is None
        assert any("exactly 1 s" in note for note in movie.notes)
