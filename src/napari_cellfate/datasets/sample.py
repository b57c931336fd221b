"""The simulated movie that ships with the plugin."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from napari_cellfate.common.runner import Runner
from napari_cellfate.io.read import read_movie
from napari_cellfate.movie.movie import Movie

TRUTH = "Simulated data: each neighbour within 70 µm adds 0.0025 onsets per hour."


def sample_folder() -> Path:
    """Return the directory of the shipped sample.

    Returns
    -------
    Path
        A directory with `tracks.csv`, `image.ome.tif` and `masks.ome.tif`.
    """
    return Path(str(files("napari_cellfate_assets") / "sample_data"))


def sample_movie(runner: Runner | None = None) -> Movie:
    """Read the shipped sample, a simulated colony in which density drives a change of state.

    Parameters
    ----------
    runner : Runner, optional
        Receives progress and can cancel the work.

    Returns
    -------
    Movie
        The tracks with their image, masks and true states.
    """
    directory = sample_folder()
    stacks = {name: directory / f"{name}.ome.tif" for name in ("image", "masks")}
    movie = read_movie(directory / "tracks.csv", None, **stacks, runner=runner)
    return replace(movie.with_states("state"), name="simulated colony", notes=(TRUTH,))
