"""Turn detections and their links into a validated `Movie`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.missing import MISSING_TOKENS
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import ENDINGS, Movie

STRUCTURAL_COLUMNS = ("frame", "time", "z", "y", "x", "track_id", "parent_id", "ending")
MAX_FRAME = 10_000_000
ENDING_SYNONYMS = {
    **dict.fromkeys(("dead", "death", "dying"), "died"),
    **dict.fromkeys(("apoptosis", "apoptotic", "necrosis", "necrotic"), "died"),
    **dict.fromkeys(("division", "mitosis"), "divided"),
    **dict.fromkeys(("censored", "alive"), "lost"),
    **dict.fromkeys(("exit", "left the field"), "left"),
    **dict.fromkeys(("end", "none", *MISSING_TOKENS), ""),
}
MAX_DETECTIONS = 100_000_000
MAX_COORDINATE = 1e12
PERSISTENT_ID_NOTE = "Mothers keep their track ids, so each division starts two new cells."


def movie_from_tracks(
    table: pd.DataFrame,
    *,
    name: str = "movie",
    calibration: Calibration | None = None,
    graph: Mapping[Any, Iterable[Any]] | None = None,
) -> Movie:
    """Build a movie from a table with standard column names.

    Parameters
    ----------
    table : pandas.DataFrame
        One row per detection: `frame`, `track_id`, `x`, `y`, and optionally `z`, `parent_id`
        (missing for a founder), `time` (in hours) and `ending`. Other columns are measurements.
    name : str
        The movie's name.
    calibration : Calibration, optional
        The unit of the positions, the pixel size and the frame interval.
    graph : mapping, optional
        Maps a track id to its parents' ids, as in napari. Several parents make a merge.

    Returns
    -------
    Movie
        The movie, with detections sorted by cell and frame.

    Raises
    ------
    CellfateError
        If a column is missing, a value is invalid, or the lineage is inconsistent.
    """
    table = _validate_table(table, name, ["frame", "track_id", "x", "y"])
    track, ids = pd.factorize(table["track_id"])
    frame = table["frame"].to_numpy()
    sort_key = track * (MAX_FRAME + 1) + frame
    order = np.argsort(sort_key, kind="stable")
    is_same_track = track[order[1:]] == track[order[:-1]]
    source, target = order[:-1][is_same_track], order[1:][is_same_track]
    if (duplicates := target[frame[source] == frame[target]]).size:
        cases = dict.fromkeys(
            f"track {ids[track[row]]} in frame {frame[row]}" for row in duplicates
        )
        raise CellfateError(
            f"{name} has duplicate detections: {format_list(cases)}. A track may appear once in a "
            "frame. If the file holds several movies, name the column that identifies them "
            "(--movie-column). If mothers and daughters share an id, name the column that "
            "identifies a cell (--track-column), or export the links too."
        )
    is_persistent = False
    if "parent_id" in table or graph:
        first, last = order[np.r_[True, ~is_same_track]], order[np.r_[~is_same_track, True]]
        child, parent = _list_parent_pairs(table, graph or {}, track, ids, name)
        is_persistent = _has_persistent_mother_ids(child, parent, frame[first], frame[last])
        _check_ancestry(
            child, parent, frame[first], frame[first if is_persistent else last], ids, name
        )
        # A daughter links to the last detection of the mother before the daughter's first.
        birth_keys = parent * (MAX_FRAME + 1) + frame[first[child]]
        before = np.searchsorted(sort_key[order], birth_keys) - 1
        source, target = np.r_[source, order[before]], np.r_[target, first[child]]
    movie = _assemble_movie(table, source, target, name, calibration or Calibration())
    return replace(movie, notes=(PERSISTENT_ID_NOTE,)) if is_persistent else movie


def build_movie_from_links(
    table: pd.DataFrame,
    source: np.ndarray,
    target: np.ndarray,
    *,
    name: str = "movie",
    calibration: Calibration | None = None,
) -> Movie:
    """Build a movie from detections and the links between their rows, given in either direction.

    The columns are those of `movie_from_tracks`; `track_id` is optional and `parent_id` unused.
    """
    table = _validate_table(table, name, ["frame", "x", "y"])
    frame = table["frame"].to_numpy()
    if (is_within_frame := frame[source] == frame[target]).any():
        raise CellfateError(
            f"{name} links detections within one frame (frames "
            f"{format_list(np.unique(frame[source[is_within_frame]]))}). "
            "Remove these links in the tracker."
        )
    forward = frame[source] < frame[target]
    early, late = np.where(forward, source, target), np.where(forward, target, source)
    source, target = np.divmod(pd.unique(early.astype(np.int64) * len(table) + late), len(table))
    return _assemble_movie(table, source, target, name, calibration or Calibration())


def with_untracked(movie: Movie, spots: pd.DataFrame) -> Movie:
    """Return `movie` with those `spots` that have a valid position as untracked neighbours."""
    if spots.empty:
        return movie
    positions = spots[["frame", *movie.axes]].apply(pd.to_numeric, errors="coerce").astype(float)
    positions = positions[
        (positions.abs() < MAX_COORDINATE).all(axis=1) & positions["frame"].isin(movie.frames)
    ]
    if positions.empty:
        return movie
    return replace(movie, untracked=positions.astype({"frame": np.int64}).reset_index(drop=True))


def _validate_table(table: pd.DataFrame, name: str, required: list[str]) -> pd.DataFrame:
    if missing := [column for column in required if column not in table]:
        raise CellfateError(
            f"{name} has no column {format_list(missing)}. Its columns are: "
            f"{format_list(table.columns, 30)}."
        )
    if table.empty:
        raise CellfateError(f"{name} holds no tracked detections. Export it again with its tracks.")
    if len(table) > MAX_DETECTIONS:
        raise CellfateError(
            f"{name} has {len(table):,} detections, and the limit for one movie is "
            f"{MAX_DETECTIONS:,}. Split it into parts."
        )
    table = table.reset_index(drop=True).rename(columns=str)
    for column in [column for column in ("frame", "time", "z", "y", "x") if column in table]:
        values = pd.to_numeric(table[column], errors="coerce").to_numpy(float, na_value=np.nan)
        is_invalid, expected = ~(np.abs(values) < MAX_COORDINATE), "a number"
        if column == "frame":
            is_invalid |= (values != np.round(values)) | (values < 0) | (values > MAX_FRAME)
            expected = f"a whole number from 0 to {MAX_FRAME:,}"
        if is_invalid.any():
            row = int(is_invalid.argmax())
            track = f" of track {table['track_id'][row]}" if "track_id" in table else ""
            if column != "frame":
                track += f" in frame {table['frame'][row]}"
            if MAX_COORDINATE <= abs(values[row]) < np.inf and column != "frame":
                expected = "below 10¹²"
            value = "no value" if pd.isna(table[column][row]) else f"'{table[column][row]}'"
            raise CellfateError(
                f"{name}: '{column}' must be {expected}, but a detection{track} has "
                f"{value} ({is_invalid.sum():,} in all). Correct or remove these rows."
            )
        table[column] = values.astype(np.int64) if column == "frame" else values
    if "track_id" in required and table["track_id"].isna().any():
        raise CellfateError(f"{name} has detections without a track id. Remove these rows.")
    return table


def _list_parent_pairs(
    table: pd.DataFrame,
    graph: Mapping[Any, Iterable[Any]],
    track: np.ndarray,
    ids: pd.Index,
    name: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Return aligned arrays of child and parent track indices."""
    parts = [pd.DataFrame({"child": track, "parent": table.get("parent_id", np.nan)}, copy=False)]
    # Most rows repeat the one before, and comparing them is faster than hashing.
    is_new = (parts[0] != parts[0].shift()).fillna(True).any(axis=1)
    parts[0] = parts[0][is_new & parts[0]["parent"].notna()]
    if linked := [(child, parent) for child, parents in graph.items() for parent in parents]:
        children, parents = zip(*linked, strict=True)
        parts.append(pd.DataFrame({"child": ids.get_indexer(list(children)), "parent": parents}))
    pairs = pd.concat([part for part in parts if len(part)] or parts).drop_duplicates()
    pairs = pairs[pairs["child"] >= 0]
    child, parent = pairs["child"].to_numpy(), ids.get_indexer(pairs["parent"])
    if (is_absent := parent < 0).any():
        named = pairs["parent"][is_absent].convert_dtypes()
        cases = (f"{p} (of track {c})" for p, c in zip(named, ids[child[is_absent]], strict=True))
        raise CellfateError(
            f"{name} names parents that are missing from it: {format_list(cases)}. "
            "Add their tracks, or leave these parent ids empty."
        )
    return child, parent


def _has_persistent_mother_ids(
    child: np.ndarray, parent: np.ndarray, first: np.ndarray, last: np.ndarray
) -> bool:
    """Return whether over 80% of children start alone, while their parent's track continues."""
    is_overlapping = (first[parent] < first[child]) & (first[child] <= last[parent])
    births = np.unique(parent[is_overlapping] * (MAX_FRAME + 1) + first[child[is_overlapping]])
    return bool(len(births) > 0.8 * len(child))


def _check_ancestry(
    child: np.ndarray,
    parent: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    ids: pd.Index,
    name: str,
) -> None:
    graph = coo_array((np.ones(len(child)), (parent, child)), shape=(len(ids),) * 2)
    group = connected_components(graph, connection="strong")[1]
    if (is_cyclic := group[child] == group[parent]).any():
        raise CellfateError(
            f"{name} has a cycle in its lineage: tracks {format_list(ids[child[is_cyclic]])} "
            "are their own ancestors. Correct their parent ids."
        )
    for is_invalid, problem in (
        (first[child] < first[parent], "children older than their mother"),
        (first[child] <= last[parent], "children that start before their mother's track ends"),
    ):
        if is_invalid.any():
            cases = (
                f"track {ids[c]} starts in frame {first[c]} and its mother {ids[p]} spans frames "
                f"{first[p]} to {last[p]}"
                for c, p in zip(child[is_invalid], parent[is_invalid], strict=True)
            )
            raise CellfateError(
                f"{name} has {problem}: {format_list(cases, 4)}. Correct their parent ids."
            )


def _assemble_movie(
    table: pd.DataFrame, source: np.ndarray, target: np.ndarray, name: str, calibration: Calibration
) -> Movie:
    """Split the linked detections into cells, which end at zero or several successors."""
    frame = table["frame"].to_numpy()
    if "time" in table:
        calibration = _infer_frame_interval(table, source, target, name, calibration)
    source, target, merges = _separate_merges(table, source, target)
    previous = np.full(len(table), -1)
    previous[target] = source
    successors = np.bincount(source, minlength=len(table))
    heads, cell = _assign_cell_indices(table, previous, successors)
    order = np.argsort(cell * (MAX_FRAME + 1) + frame, kind="stable")
    merge_rows = np.argsort(order)[merges] if len(merges) else merges

    mother = np.where(previous[heads] >= 0, cell[previous[heads]], -1)
    lineage, generation = find_roots(np.where(mother >= 0, mother, np.arange(len(mother))))
    stop = np.cumsum(np.bincount(cell))
    cells = pd.DataFrame(
        {
            "id": _assign_cell_ids(table, heads),
            "mother": mother,
            "lineage": lineage,
            "generation": generation,
            "daughters": successors[order[stop - 1]],
            "start": np.r_[0, stop[:-1]],
            "stop": stop,
            "ending": _classify_endings(table, order[stop - 1], successors, merges[:, 0], name),
            "excluded": False,
        }
    )

    del previous, successors
    cell = cell[order]
    table = table.drop(columns=["parent_id", "ending"], errors="ignore")
    table = table.take(order).reset_index(drop=True)
    detections = pd.DataFrame({"cell": cell, "frame": table["frame"]}, copy=False)
    has_times = "time" in table
    detections["time"] = table["time"] if has_times else table["frame"] * calibration.frame_step
    is_2d = "z" not in table or table["z"].min() == table["z"].max()
    for axis in "yx" if is_2d else "zyx":
        detections[axis] = table[axis]
    detections["track_id"] = (
        table["track_id"] if "track_id" in table else cells["id"].to_numpy()[cell]
    )
    if sizes := calibration.pixel_size:
        sizes = sizes[-2:] if is_2d else (sizes[0], *sizes[-2:])
        calibration = Calibration("µm", sizes, calibration.frame_interval)
    measurements = table.drop(columns=list(STRUCTURAL_COLUMNS), errors="ignore")
    return Movie(name, detections, measurements, cells, calibration, merges=merge_rows)


def _assign_cell_indices(
    table: pd.DataFrame, previous: np.ndarray, successors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each cell, and the cell index of each row."""
    is_first = (previous < 0) | (successors[previous] > 1)
    rows = np.arange(len(table))
    # A run of rows that follow each other is resolved at once, which shortens the pointer chains.
    starts = np.flatnonzero(is_first | (previous != rows - 1))
    run = np.repeat(rows[: len(starts)], np.diff(starts, append=len(table)))
    first_run = find_roots(run[np.where(is_first[starts], starts, previous[starts])])[0]
    # Numbering cells by birth puts mothers first; the position makes it independent of row order.
    heads = np.flatnonzero(is_first)
    heads = heads[np.lexsort([table[column].to_numpy()[heads] for column in ("x", "y", "frame")])]
    number = np.empty(len(starts), np.int64)
    number[run[heads]] = np.arange(len(heads))
    return heads, number[first_run][run]


def _infer_frame_interval(
    table: pd.DataFrame, source: np.ndarray, target: np.ndarray, name: str, calibration: Calibration
) -> Calibration:
    """Check that time advances along each link, and take the typical interval from it."""
    frame, time = table["frame"].to_numpy(), table["time"].to_numpy()
    steps = (time[target] - time[source]) / (frame[target] - frame[source])
    if (steps <= 0).any():
        raise CellfateError(
            f"{name}: time does not advance after frames "
            f"{format_list(np.unique(frame[source[steps <= 0]]))}. Correct or remove the time "
            "column."
        )
    if calibration.frame_interval or not len(steps):
        return calibration
    return replace(calibration, frame_interval=float(f"{np.median(steps):.12g}"))


def _separate_merges(
    table: pd.DataFrame, source: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep one link into each detection: one that makes it a daughter, or else the shortest."""
    shared = np.flatnonzero(np.bincount(target, minlength=len(table))[target] > 1)
    if not len(shared):
        return source, target, np.empty((0, 2), np.int64)
    xy = table[["x", "y"]].to_numpy()
    length = np.linalg.norm(xy[source[shared]] - xy[target[shared]], axis=1)
    divides = np.bincount(source, minlength=len(table))[source[shared]] > 1
    shared = shared[np.lexsort((*xy[source[shared]].T, length, ~divides, target[shared]))]
    dropped = shared[1:][np.diff(target[shared]) == 0]
    merges = np.column_stack((source[dropped], target[dropped]))
    return np.delete(source, dropped), np.delete(target, dropped), merges


def find_roots(pointer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the root of each chain of `pointer` and its depth, by pointer doubling."""
    steps = (pointer != np.arange(len(pointer))).astype(np.int64)
    while (remaining := steps[pointer]).any():
        steps, pointer = steps + remaining, pointer[pointer]
    return pointer, steps


def _assign_cell_ids(table: pd.DataFrame, heads: np.ndarray) -> np.ndarray:
    if "track_id" in table:
        ids = table["track_id"].take(heads)
        if ids.is_unique and ids.notna().all():
            return np.asarray(ids)
    return np.arange(1, len(heads) + 1)


def _classify_endings(
    table: pd.DataFrame, last: np.ndarray, successors: np.ndarray, merging: np.ndarray, name: str
) -> pd.Categorical:
    ending = np.full(len(last), "unknown", object)
    if "ending" in table:
        stated = table["ending"].take(last).astype("string").str.strip().str.lower().fillna("")
        stated = stated.replace(ENDING_SYNONYMS)
        if invalid := sorted(set(stated) - {"", *ENDINGS}):
            raise CellfateError(
                f"{name}: an 'ending' cannot be {format_list(invalid)}. Use died, lost, left "
                "or nothing."
            )
        known = stated.isin(["died", "lost", "left", "merged"]).to_numpy()
        ending[known] = stated[known]
    frame = table["frame"].to_numpy()
    ending[frame[last] == frame.max()] = "movie ended"
    ending[np.isin(last, merging)] = "merged"
    ending[successors[last] > 1] = "divided"
    return pd.Categorical(ending, ENDINGS)
