"""The features of named regions: `inside:NAME` and `distance:NAME`."""

import numpy as np

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.movie.movie import Movie

KINDS = ("distance", "inside")


def list_region_features(movie: Movie, *, defaults: bool = False) -> list[str]:
    """Return the features of the regions of `movie`, or only those that are fitted by default."""
    if defaults:
        return [f"distance:{region.name}" for region in movie.regions if region.role == "feature"]
    return [f"{kind}:{region.name}" for region in movie.regions for kind in KINDS]


def is_region_feature(name: str) -> bool:
    """Return whether `name` has the form of a region's feature."""
    return name.casefold().startswith(tuple(f"{kind}:" for kind in KINDS))


def compute_region_feature(movie: Movie, name: str) -> tuple[str, np.ndarray]:
    """Return the unit and the values of the feature `name`. A distance to no edge is missing."""
    kind, _, region_name = name.casefold().partition(":")
    region = next((each for each in movie.regions if each.name.casefold() == region_name), None)
    if region is None:
        known = format_list(each.name for each in movie.regions)
        remedy = f"Choose from: {known}" if movie.regions else "Add it (--region NAME=FILE)"
        raise CellfateError(f"{movie.name} has no region for the feature '{name}'. {remedy}.")
    if kind == "inside":
        inside = region.compute_inside(movie.frame, movie.image_positions)
        return f"being inside {region.name}", inside.astype(float)
    distance = region.compute_distance(movie.frame, movie.image_positions)
    return movie.calibration.length_unit, np.where(np.isfinite(distance), distance, np.nan)


def find_region_exclusions(movie: Movie) -> dict[str, np.ndarray]:
    """Return the masks of the detections that regions take out of risk, keyed by reason."""
    exclusions = {}
    for region in movie.regions:
        if region.role != "feature":
            inside = region.compute_inside(movie.frame, movie.image_positions)
            side, mask = ("inside", inside) if region.role == "exclude" else ("outside", ~inside)
            exclusions[f"{side} the region {region.name}"] = mask
    return exclusions
