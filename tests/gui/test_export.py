import re
from dataclasses import replace
from xml.etree import ElementTree

import av
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image, ImageSequence

from napari_cellfate.common.errors import Cancelled, CellfateError
from napari_cellfate.common.palette import CATEGORIES
from napari_cellfate.common.runner import Runner
from napari_cellfate.figures.export import draw_figure
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.docks.lineage.figure import plot_tree
from napari_cellfate.gui.docks.lineage.layout import TreeLayout
from napari_cellfate.gui.export.frame_renderer import format_time_stamp
from napari_cellfate.gui.export.settings import VideoSettings
from napari_cellfate.gui.export.video import write_video
from napari_cellfate.gui.widgets.export_dialog import ExportDialog
from napari_cellfate.io.images.stacks import build_stack
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.masks import attach_image, attach_masks
from napari_cellfate.movie.recalibrate import recalibrated

WIDTH, ZOOM, HEADER = 640, 10, 32


@pytest.fixture
def movie(family):
    """A field of 60 × 64 pixels of 0.5 µm, with a bright square whose x is 6 times the frame."""
    masks, image = np.zeros((2, 10, 60, 64), np.uint16)
    for row, (y, x) in enumerate(family.positions.astype(int)):
        masks[family.frame[row], y - 4 : y + 5, x - 4 : x + 5] = row + 1
    for frame in range(10):
        image[frame, 50:56, 6 * frame : 6 * frame + 6] = 1000
    movie = attach_image(attach_masks(family, build_stack(masks, masks=True)), build_stack(image))
    return recalibrated(movie, 0.5, 0.25)


def decode_frames(path):
    """Return the RGB frames and the duration in seconds. GIF is read by another library."""
    if path.suffix == ".gif":
        with Image.open(path) as file:
            frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(file)]
            return frames, sum(f.info["duration"] for f in ImageSequence.Iterator(file)) / 1000
    with av.open(str(path)) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
        return frames, file.duration / av.time_base


def get_colour(picture, y, x):
    """Return the colour at the centre of the image pixel (y, x)."""
    return picture[HEADER + ZOOM * y + ZOOM // 2, ZOOM * x + ZOOM // 2] / 255


def find_frame(picture):
    return int(np.argmax([get_colour(picture, 53, 6 * frame + 3).sum() for frame in range(10)]))


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_a_video_decodes_to_the_requested_frames(movie, tmp_path, suffix):
    path = tmp_path / f"vidéo 100%{suffix}"
    settings = VideoSettings(
        first_frame=4, last_frame=8, width=WIDTH + 1, frames_per_second=5, cell_style="outlines"
    )
    write_video(movie, path, settings)
    pictures, seconds = decode_frames(path)
    assert [find_frame(picture) for picture in pictures] == [4, 5, 6, 7, 8]
    assert seconds == pytest.approx(1) and pictures[0].shape[1] == WIDTH
    for frame, picture in enumerate(pictures, 4):
        expected = to_rgb(CATEGORIES[frame >= 6])
        assert get_colour(picture, 20, 9) == pytest.approx(expected, abs=0.06)
        # The outline is empty, except for the star at the onset.
        assert get_colour(picture, 20, 14) == pytest.approx([float(frame == 6)] * 3, abs=0.1)
    # The scale bar is 5 µm, which is 10 image pixels, and ends 8 pixels from the right edge.
    bar = pictures[0][HEADER // 2, -8 - 10 * ZOOM - 5 :, 1] > 128
    assert bar.sum() == pytest.approx(10 * ZOOM, abs=2)


def test_points_and_z_stacks_are_rendered(family, tmp_path):
    settings = VideoSettings(first_frame=9, width=WIDTH)
    write_video(family, tmp_path / "points.gif", settings, values=family.positions[:, 1])
    (picture,), _ = decode_frames(tmp_path / "points.gif")
    assert (picture == (253, 231, 37)).all(axis=2).sum() > 1000

    image = np.zeros((10, 3, 60, 64), np.uint8)
    image[9, 2, 50:56, 54:60] = 200
    write_video(attach_image(family, build_stack(image, "TZYX")), tmp_path / "z.gif", settings)
    assert find_frame(decode_frames(tmp_path / "z.gif")[0][0]) == 9


def test_bad_requests_and_cancelling_write_nothing(movie, tmp_path):
    path = tmp_path / "movie.mp4"
    for settings in (VideoSettings(last_frame=10), VideoSettings(first_frame=5, last_frame=4)):
        with pytest.raises(CellfateError, match="frames 0 to 9"):
            write_video(movie, path, settings)
    with pytest.raises(CellfateError, match=r"\.gif"):
        write_video(movie, path.with_suffix(".avi"))
    with pytest.raises(CellfateError, match="26 detections"):
        write_video(movie, path, values=[1, 2])
    stray = pd.DataFrame({"frame": [0, 100_000], "track_id": [1, 2], "x": 0, "y": 0})
    with pytest.raises(CellfateError, match="limit of 100,000"):
        write_video(movie_from_tracks(stray), path)
    runner = Runner(lambda _, fraction: fraction and runner.stop.set())
    with pytest.raises(Cancelled):
        write_video(movie, path, runner=runner)
    assert not list(tmp_path.iterdir())
    path.write_text("existing")
    with pytest.raises(CellfateError, match="overwrite"):
        write_video(movie, path)
    assert path.read_text() == "existing"


@pytest.mark.parametrize(
    ("hours", "expected"),
    [(None, "Frame 9"), (0.25, "2 h 15 min"), (1 / 360, "1 min 30 s"), (1 / 36000, "0.900 s")],
)
def test_time_stamps_resolve_the_frame_interval(family, hours, expected):
    assert format_time_stamp(recalibrated(family, None, hours), 9) == expected


def export_from_dialog(dock, button, **values):
    button.click()
    dialog = next(found for found in dock.findChildren(ExportDialog) if found.isVisible())
    dialog.form.set_fields(**values)
    dialog.save_button.click()
    return dialog


def test_the_lineage_dock_exports_the_video_and_the_tree(
    viewer, session, dock, load, wait_until_idle, choose, movie, tmp_path
):
    load(movie)
    lineage = dock("Lineage")
    viewer.layers["channel 1"].colormap = "red"
    choose(tmp_path / "movie.mp4")
    export_from_dialog(lineage, lineage.save_video, first_frame=8, width=WIDTH)
    wait_until_idle()
    pictures, _ = decode_frames(tmp_path / "movie.mp4")
    assert [find_frame(picture) for picture in pictures] == [8, 9]
    assert get_colour(pictures[0], 53, 51) == pytest.approx([1, 0, 0], abs=0.06)

    choose(tmp_path / "tree.svg")
    dialog = export_from_dialog(lineage, lineage.save_tree, lineages="selected")
    assert "No cell is selected" in dialog.error.text()
    dialog.reject()
    session.select([movie.cells["id"].tolist().index(3)])
    export_from_dialog(lineage, lineage.save_tree, lineages="selected", width=127, font_size=11)
    wait_until_idle()
    svg = ElementTree.parse(tmp_path / "tree.svg").getroot()
    texts = list(svg.iter("{http://www.w3.org/2000/svg}text"))
    assert svg.get("width") == "360pt" and "Time (h)" in [text.text for text in texts]
    assert {re.search(r"([\d.]+)px", text.get("style"))[1] for text in texts} == {"11"}
    table = pd.read_csv(tmp_path / "tree-data.csv")
    assert table.groupby("cell")["mother"].first().fillna(0).to_dict() == {1: 0, 2: 1, 3: 1}
    assert table.loc[table.iloc[:, -1] == 1, "start (h)"].tolist() == [1.5, 1.75, 2, 2.25]

    choose(tmp_path / "all.pdf")
    export_from_dialog(lineage, lineage.save_tree, lineages="all")
    wait_until_idle()
    assert b"/CIDFontType2" in (tmp_path / "all.pdf").read_bytes()
    assert len(pd.read_csv(tmp_path / "all-data.csv")) == len(movie.frame)


def test_long_names_in_a_tree_are_neither_clipped_nor_overlapping(family):
    names = [f"A long name for the state number {index}" for index in range(5)]
    colouring = Colouring.from_categories("A long title " * 8, family.frame % 5, names)
    movie = replace(family, detections=family.detections.assign(time=family.time * 10_000))
    figure, layout = Figure((85 / 25.4, 3)), TreeLayout.from_movie(movie)
    canvas = FigureCanvasAgg(figure)
    draw_figure(figure, lambda figure: plot_tree(figure, layout, np.arange(4), colouring, 7))
    canvas.draw()
    axes = figure.axes[0]
    low, high = axes.get_xlim()
    texts = [label for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
    assert "20,000" in [text.get_text() for text in texts]
    texts += [axes.xaxis.label, *figure.artists[0].findobj(Text)]
    boxes = [text.get_window_extent() for text in texts]
    for box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert box.count_overlaps(boxes) == 1
