"""Build a movie's contact graph, and transfer the graph's types back to the movie."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.circuits.blocks.result import BlocksResult
from napari_cellfate.circuits.graph.circuit import (
    Circuit,
    Copresence,
    Relation,
    decode_pairs,
    encode_pairs,
    normalise_labels,
)
from napari_cellfate.circuits.graph.settings import ContactSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.jit import jit
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.contacts import find_contacts
from napari_cellfate.movie.field import estimate_spacing
from napari_cellfate.movie.movie import Movie

MAX_CELLS = 200_000
FOLLOWED_PAIRS = 5_000_000
MIN_PARTNERS = 100
MAX_CONTACTS_PER_CELL = 100
TYPE, UNKNOWN = "type", "unknown"


def contact_circuit(
    movie: Movie,
    settings: ContactSettings | None = None,
    runner: Runner | None = None,
    *,
    truth: str | None = None,
) -> Circuit:
    """Build a circuit whose link weights are the numbers of frames in contact.

    Two cells that were never present in the same frame are unobserved.

    Parameters
    ----------
    movie : Movie
        The tracked cells, with or without masks.
    settings : ContactSettings, optional
        The range of frames and the contact distance.
    runner : Runner, optional
        Progress and cancellation.
    truth : str, optional
        The measurement with known types, used only for scoring.

    Returns
    -------
    Circuit
        One cell for each cell in the frames, and the undirected relation `contacts`.

    Raises
    ------
    CellfateError
        If the frames hold fewer than 2 or more than 200,000 cells, no contact, or more than 100
        contacts per cell.
    """
    settings, runner = settings or ContactSettings(), runner or Runner()
    last = movie.frames[-1] if settings.last_frame is None else settings.last_frame
    rows = np.flatnonzero((movie.frame >= (settings.first_frame or 0)) & (movie.frame <= last))
    present, starts, cell = np.unique(movie.cell[rows], return_index=True, return_inverse=True)
    if not 2 <= len(present) <= MAX_CELLS:
        raise CellfateError(
            f"{movie.name} has {len(present):,} cells in these frames, but a contact graph needs 2 "
            f"to {MAX_CELLS:,}. Choose other frames, from {movie.frames[0]} to {movie.frames[-1]}."
        )
    frame, positions, bounds = movie.frame[rows], movie.positions[rows], np.r_[starts, len(rows)]
    touching, definition = _find_contact_pairs(
        movie, np.unique(frame), settings.contact_distance, runner
    )
    one, other = np.searchsorted(present, movie.cell[touching].T)
    keys, frames = np.unique(encode_pairs(one, other, False), return_counts=True)

    source, target = decode_pairs(_find_followed_pairs(frame, positions, bounds, cell, runner))
    shared = _measure_copresence(frame, positions, bounds, source, target)
    copresence = Copresence(*(part[shared[0] > 0] for part in (source, target, *shared)))
    is_followed = np.isin(keys, copresence.keys, assume_unique=True)
    if not is_followed.any():
        raise CellfateError(
            f"No two cells of {movie.name} are in contact ({definition}). If the masks are of "
            "nuclei, or the distance is too short, give a longer contact distance."
        )
    notes = [f"Contacts are from frames {frame.min()} to {frame.max()}: {definition}."]
    if omitted_count := int((~is_followed).sum()):
        notes.append(f"{omitted_count:,} pairs in contact were omitted, as they began far apart.")
    cells = pd.DataFrame(positions, columns=movie.axes).groupby(cell).mean().reset_index(drop=True)
    cells.insert(0, "id", normalise_labels(movie.cells["id"].take(present)))
    if truth is not None:
        known = movie.get_measurement(truth).take(rows).groupby(cell).last()
        cells[truth] = known.reset_index(drop=True)
    relation = Relation("contacts", False, *decode_pairs(keys), frames.astype(float)).select_links(
        is_followed
    )
    return Circuit(
        movie.name,
        cells,
        (relation,),
        copresence=copresence,
        truth=truth,
        last_frame=int(frame.max()),
        notes=tuple(notes),
    )


def _find_contact_pairs(
    movie: Movie, frames: np.ndarray, distance: float | None, runner: Runner
) -> tuple[np.ndarray, str]:
    """Return the (pairs, 2) detections in contact, and the definition of a contact as text."""
    if distance is None and movie.masks is not None:
        pairs = find_contacts(movie, frames, runner)
        return pairs[(pairs < len(movie.frame)).all(axis=1)], "masks that touch"
    distance = distance or estimate_spacing(
        replace(movie, detections=movie.detections[np.isin(movie.frame, frames)])
    )
    pair_arrays = []
    for index, frame in enumerate(frames):
        runner.report("Finding contacts", index / len(frames))
        rows = movie.get_rows_in_frame(frame)
        tree = cKDTree(movie.positions[rows])
        neighbour_counts = tree.query_ball_point(
            tree.data[:: 1 + len(rows) // 20], distance, return_length=True
        )
        if neighbour_counts.mean() > MAX_CONTACTS_PER_CELL:
            raise CellfateError(
                f"Within {distance:g} {movie.calibration.length_unit}, a cell of {movie.name} has "
                f"{neighbour_counts.mean():,.0f} contacts, and the limit is "
                f"{MAX_CONTACTS_PER_CELL}. Give a shorter contact distance."
            )
        pair_arrays.append(rows[tree.query_pairs(distance, output_type="ndarray")])
    return np.concatenate(
        pair_arrays
    ), f"cells within {distance:.3g} {movie.calibration.length_unit}"


def _find_followed_pairs(
    frame: np.ndarray, positions: np.ndarray, bounds: np.ndarray, cell: np.ndarray, runner: Runner
) -> np.ndarray:
    """Return the keys pairing each cell with those present in its first frame.

    In a large movie, only the nearest `max_partners` cells are paired with it.
    """
    first, last = frame[bounds[:-1]], frame[bounds[1:] - 1]
    max_partners, key_arrays = max(MIN_PARTNERS, FOLLOWED_PAIRS // len(first)), []
    row_keys = encode_pairs(cell, frame, True)
    for current_frame in np.unique(first):
        runner.report("Following pairs of cells")
        alive = np.flatnonzero((first <= current_frame) & (last >= current_frame))
        # During a gap in its track, a cell keeps its last position.
        current_positions = positions[
            np.searchsorted(row_keys, encode_pairs(alive, current_frame, True), "right") - 1
        ]
        new = first[alive] == current_frame
        if len(alive) <= max_partners:
            near = np.tile(alive, new.sum())
        else:
            near = alive[
                cKDTree(current_positions).query(current_positions[new], max_partners)[1]
            ].ravel()
        sources = np.repeat(alive[new], min(max_partners, len(alive)))
        key_arrays.append(encode_pairs(sources, near, False)[sources != near])
    keys = np.sort(np.concatenate(key_arrays))
    return keys[np.diff(keys, prepend=-1) > 0]


@jit
def _measure_copresence(
    frame: np.ndarray,
    positions: np.ndarray,
    bounds: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    """Return the `exposure`, `distance` and `roaming` of `Copresence`, with shape (3, pairs)."""
    statistics, sums = np.zeros((3, len(source))), np.zeros((2, positions.shape[1]))
    for pair in range(len(source)):
        one, other = firsts = bounds[source[pair]], bounds[target[pair]]
        frame_count, distance, squares, sums[:] = 0, 0.0, 0.0, 0.0
        while one < bounds[source[pair] + 1] and other < bounds[target[pair] + 1]:
            if frame[one] == frame[other]:
                squared = 0.0
                for axis in range(positions.shape[1]):
                    squared += (positions[one, axis] - positions[other, axis]) ** 2
                    for end, row in enumerate((one, other)):
                        displacement = positions[row, axis] - positions[firsts[end], axis]
                        sums[end, axis] += displacement
                        squares += displacement**2
                frame_count, distance = frame_count + 1, distance + np.sqrt(squared)
            one, other = one + (frame[one] <= frame[other]), other + (frame[other] <= frame[one])
        if frame_count:
            variance = max(squares - (sums**2).sum() / frame_count, 0.0) / frame_count
            statistics[:, pair] = float(frame_count), distance / frame_count, np.sqrt(variance)
    return statistics


def find_circuit_rows(movie: Movie, ids: pd.Series) -> np.ndarray:
    """Return the index in `ids` of each cell of `movie`, or -1 if it is absent."""
    return pd.Index(ids).get_indexer(normalise_labels(movie.cells["id"]))


def find_inherited_rows(movie: Movie, ids: pd.Series) -> np.ndarray:
    """Return the index in `ids` of each cell of `movie` or of its nearest ancestor, or -1."""
    rows, mother = find_circuit_rows(movie, ids), movie.cells["mother"].to_numpy()
    for cell in np.flatnonzero((rows < 0) & (mother >= 0)):
        rows[cell] = rows[mother[cell]]
    return rows


def with_types(movie: Movie, result: BlocksResult) -> Movie:
    """Add the measurement `type`, for the hazard features `type` and `neighbours:type`.

    The measurement is missing up to the last frame of the contact graph, so that no fit uses a type
    that was inferred from later frames. A cell born later has its ancestor's type, or `unknown`.

    Parameters
    ----------
    movie : Movie
        The movie that the contact graph was built from.
    result : BlocksResult
        The fit of `contact_circuit(movie, ...)`.

    Returns
    -------
    Movie
        A copy with the categorical measurement `type`.

    Raises
    ------
    CellfateError
        If `result` belongs to another movie, or its contact graph includes the last frame.
    """
    last, ids = result.summary["last_frame"], result.tables["types"]["id"]
    if (
        last is None
        or (find_circuit_rows(movie, ids) >= 0).sum() != len(ids)
        or result.summary["name"] != movie.name
    ):
        raise CellfateError(
            f"These types are not from the contacts of {movie.name}. Fit those first."
        )
    if last >= movie.frames[-1]:
        raise CellfateError(
            f"The types of {movie.name} rest on contacts up to its last frame, so no frame is left "
            "in which they could predict anything. Build the contact graph with an earlier "
            "last frame."
        )
    names = [*(f"{TYPE} {number}" for number in range(1, result.summary["types"] + 1)), UNKNOWN]
    codes = (np.r_[result.types, 0] - 1)[find_inherited_rows(movie, ids)][movie.cell]
    codes %= len(names)  # Untyped and unseen cells have the last name.
    values = pd.Categorical.from_codes(np.where(movie.frame > last, codes, -1), names)
    measurements = movie.measurements
    if TYPE in measurements:
        earlier = pd.Series(measurements[TYPE].dropna().unique()).astype("str")
        if not earlier.str.fullmatch(rf"{TYPE} \d+|{UNKNOWN}").all():
            measurements = measurements.rename(columns={TYPE: f"{TYPE} (file)"})
    return replace(
        movie, measurements=measurements.assign(**{TYPE: values.remove_unused_categories()})
    )
