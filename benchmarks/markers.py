"""Marker measurement against scikit-image, and calling, saving and reopening a large movie."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from skimage.measure import regionprops_table

from benchmarks.harness import Row, measure_best_time
from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.quality import check_quality
from napari_cellfate.simulate.render import ImageSettings, render
from napari_cellfate.states.measure import measure_channels
from napari_cellfate.states.settings import StateSettings


def build_scattered_movie(cells: int, frames: int, side: float) -> Movie:
    random = np.random.default_rng(0)
    cell, frame = np.divmod(np.arange(cells * frames), frames)
    y, x = random.uniform(0, side, (2, cells))[:, cell] + random.normal(0, 1, (2, len(cell)))
    state = frame >= random.integers(0, 2 * frames, cells)[cell]
    marker = (20 + 80 * state) * 0.7 ** (frame / frames) + random.normal(0, 6, len(cell))
    columns = {"frame": frame, "track_id": cell, "y": y, "x": x, "state": state, "marker": marker}
    return movie_from_tracks(pd.DataFrame(columns))


def time_measurement(cells: int, frames: int, side: int, radius: float) -> Row:
    settings = ImageSettings(image_pixel=1, nucleus_radius=radius)
    movie = render(build_scattered_movie(cells, frames, side), settings, size=(side, side))
    image, masks = (replace(s, data=np.asarray(s.data)) for s in (movie.image, movie.masks))
    movie = replace(movie, image=image, masks=masks)

    def measure_with_peer() -> list[dict[str, np.ndarray]]:
        wanted = ["label", "intensity_mean"]
        return [
            regionprops_table(masks.read_frame(t), image.read_frame(t, 1), wanted)
            for t in range(frames)
        ]

    ours = partial(measure_channels, movie, ["marker"], runner=Runner(threads=1))
    last = ours().get_measurement("marker (mean)").to_numpy()[movie.get_rows_in_frame(frames - 1)]
    assert np.allclose(last[~np.isnan(last)], measure_with_peer()[-1]["intensity_mean"])
    return Row(
        f"Measure a marker: {frames} frames of {side}², {cells:,} cells each",
        measure_best_time(ours),
        "regionprops_table",
        measure_best_time(measure_with_peer),
        "≥ 3×",
        "One thread, images in memory; ours also finds the background",
    )


def run_benchmark() -> list[Row]:
    rows = [
        time_measurement(100, 30, 512, 10),
        time_measurement(300, 4, 2048, 25),
        time_measurement(5000, 4, 2048, 8),
    ]
    movie, settings = build_scattered_movie(5000, 200, 2048), StateSettings(marker="marker")
    start = Analysis().with_movies([movie])
    called = start.with_states(settings)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.cellfate")
        tasks = {
            "Check the tracks": lambda: check_quality(movie).sentences(),
            "Correct bleaching and call states": lambda: start.with_states(settings),
            "Apply another threshold": lambda: called.with_states(settings.replace(threshold=55)),
            "Save the analysis": lambda: save_analysis(called, path, overwrite=True),
            "Reopen the analysis": lambda: open_analysis(path),
        }
        return rows + [
            Row(f"{name}: 1M detections", measure_best_time(f, 2)) for name, f in tasks.items()
        ]


if __name__ == "__main__":
    print(*run_benchmark(), sep="\n")
