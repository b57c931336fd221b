"""Tracked cells of the mouse epidermis, downloaded on request."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.movie import Movie

CREDIT = (
    "Basal cells of mouse paw skin, imaged in vivo. Yamamoto, Cockburn, Greco and Kawaguchi 2022, "
    "doi:10.1371/journal.pcbi.1010477; Apache License 2.0."
)
COLUMNS = "frame clone parent_id track_id x y voronoi_area g1_voronoi area g1_total"
TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Download:
    """The URL of a file, and the SHA-256 digest that it must have."""

    address: str
    sha256: str


EPIDERMIS = Download(
    "https://raw.githubusercontent.com/NoneqPhysLivingMatterLab/cell_interaction_gnn/"
    "019b9ca0d6a0754a1bc5171cf5473e9bb2ade55e/data/epidermis/paw/W-R1/lineage.npy",
    "2c1d737e4610ffb246373456665628325309712241c33c85447e25669d57a6bd",
)


def epidermis(
    runner: Runner | None = None, *, cache: Path | None = None, source: Download = EPIDERMIS
) -> Movie:
    """Download the tracks of basal cells in mouse paw skin (0.4 MB), or read them from the cache.

    Parameters
    ----------
    runner : Runner, optional
        Receives progress and can cancel the work.
    cache : Path, optional
        The directory that keeps the file. The default is the user's cache directory.
    source : Download
        The URL and SHA-256 digest of the file.

    Returns
    -------
    Movie
        Tracks in pixels and frames. Its notes credit the authors.

    Raises
    ------
    CellfateError
        If the download fails or has another digest.
    """
    import pooch

    if runner:
        runner.report("Downloading the epidermis tracks")
    directory, name = cache or Path(pooch.os_cache("napari-cellfate")), "epidermis-lineage.npy"
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        file = pooch.retrieve(source.address, source.sha256, name, directory, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = "the download was damaged" if type(error) is ValueError else "it cannot be reached"
        raise CellfateError(
            f"The epidermis tracks could not be fetched from {source.address}: {cause}. Check the "
            f"internet connection and try again, or save that file as {directory / name}."
        ) from error
    table = pd.DataFrame(np.load(file, allow_pickle=False), columns=COLUMNS.split())
    table = table.astype(dict.fromkeys(["clone", "parent_id", "track_id"], np.int64))
    # The table writes 0 for no mother, and for an area and its signal that were not measured.
    table["parent_id"] = table["parent_id"].mask(table["parent_id"] == 0)
    table.loc[table["area"] == 0, ["area", "g1_total"]] = np.nan
    movie = movie_from_tracks(table, name="Mouse epidermis")
    return replace(movie, notes=(CREDIT,))
