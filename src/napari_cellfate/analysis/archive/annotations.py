"""A movie's regions and lineage edits as JSON values. Absent keys mean that it has none."""

from base64 import b64decode, b64encode
from dataclasses import asdict
from typing import Any

from napari_cellfate.movie.lineage_edit import LineageEdit
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.regions import Region


def encode_annotations(movie: Movie) -> dict[str, Any]:
    """Return the keys `regions` and `edits` of a saved movie."""
    regions = [
        asdict(region) | {"masks": [b64encode(mask).decode() for mask in region.masks]}
        for region in movie.regions
    ]
    return {"regions": regions, "edits": list(map(asdict, movie.edits))}


def decode_annotations(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the fields `regions` and `edits` of the movie `saved`."""
    regions = tuple(
        Region(
            region["name"],
            region["role"],
            masks=tuple(map(b64decode, region["masks"])),
            **{key: tuple(region[key]) for key in ("shape", "origin", "spacing", "frames")},
        )
        for region in saved.get("regions", ())
    )
    return {
        "regions": regions,
        "edits": tuple(LineageEdit(**edit) for edit in saved.get("edits", ())),
    }
