"""Assign the columns of a track table to roles such as frame, track and parent."""

from collections.abc import Mapping

import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.settings import ReadSettings, is_column_name
from napari_cellfate.io.tables.columns import find_column, require_column


def _list_axis_names(axis: str) -> tuple[str, ...]:
    words = ("position", "pos", "centroid", "center", "centre", "location", "coord", "coordinate")
    pairs = [name for word in words for name in (f"{word} {axis}", f"{axis} {word}")]
    return (axis, *pairs, f"{axis}pixel", f"*location center {axis}", f"{axis}m")


SYNONYMS: Mapping[str, tuple[str, ...]] = {
    "frame": ("frame", "frames", "frame id", "frame number", "frame no", "frame index", "frame idx",
              "frame i", "time index", "timepoint", "time frame"),
    "time": ("time", "t", "position t", "elapsed time", "hours", "minutes", "seconds", "slice"),
    "track": ("track id", "track", "track number", "track no", "tracking id", "tracklet id",
              "tracklet", "particle", "trajectory", "trajectory id", "cell id", "id cell", "cell",
              "cell name", "cell number"),
    "parent": ("parent track id", "parent track", "parent id", "parent", "parent cell id",
               "parent cell", "parent label", "parent tracking id", "mother track id", "mother id",
               "mother", "mother cell id", "mother cell", "id par"),
    "id": ("id", "spot id", "node id", "detection id"),
    **{axis: _list_axis_names(axis) for axis in "xyz"},
    "movie": ("movie", "movie name", "movie id"),
    "condition": ("condition",),
    "replicate": ("replicate",),
    "treatment_time": ("treatment time",),
    "ending": ("ending",),
    "unit": ("position unit", "length unit", "unit"),
    "pixel_x": ("pixel size x", "pixel size"),
    "pixel_y": ("pixel size y", "pixel size"),
    "pixel_z": ("pixel size z", "z step"),
    "interval": ("frame interval",),
    "gap_filling": ("dummy",),
}  # fmt: skip
USER_ROLES = ("frame", "track", "x", "y", "z", "parent", "time", "movie")
"""The roles whose column the user can name, in the setting `{role}_column`."""


class UnknownColumnsError(CellfateError):
    """The table was parsed, but the user must name the columns of some roles."""


def assign_column_roles(
    table: pd.DataFrame,
    overrides: Mapping[str, tuple[str, ...]],
    settings: ReadSettings,
    file: object,
) -> dict[str, str]:
    """Map roles to columns by `settings`, else by a dialect's `overrides`, else by `SYNONYMS`."""
    requested = {role: getattr(settings, f"{role}_column") for role in USER_ROLES}
    roles = {
        role: require_column(table, [name], file)
        for role, name in requested.items()
        if is_column_name(name) and (role != "movie" or "," not in name or name in table)
    }
    if (settings.ending_column or "ending").casefold() != "ending" and "ending" not in overrides:
        requested["ending"] = settings.ending_column
    unassigned = table[:0].drop(columns=list(roles.values()))
    synonyms = {**SYNONYMS, **overrides}
    if not find_column(table, synonyms["x"]) and not find_column(table, synonyms["y"]):
        # scikit-image numbers a centroid's axes in the order of the array's.
        axes = "zyx" if find_column(unassigned, ["centroid-2"]) else "yx"
        synonyms |= {axis: (f"centroid-{index}",) for index, axis in enumerate(axes)}
    if find_column(unassigned, ["time"]) or "time" in roles:
        synonyms["frame"] += ("t",)
    for role, names in synonyms.items():
        if not requested.get(role) and (column := find_column(unassigned, names)):
            roles[role] = column
    if not {"track", "previous"} & set(roles) and not requested["track"]:
        # A bare label often numbers the masks of one frame; a parent shows that it does not.
        label = find_column(unassigned, ["label"]) if "parent" in roles else None
        if column := roles.pop("id", label):
            roles["track"] = column
    return roles


def find_missing_roles(roles: Mapping[str, str]) -> list[str]:
    """Return those of frame, track, x and y that none of `roles` provides."""
    providers = {"frame": {"frame", "time"}, "track": {"track", "previous"}, "x": {"x"}, "y": {"y"}}
    return [role for role, options in providers.items() if not options & set(roles)]
