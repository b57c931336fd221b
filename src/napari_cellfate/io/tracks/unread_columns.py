"""Detect measurements that seem to hold a lineage, endings, exclusions or times."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.io.settings import NO_COLUMN, ReadSettings
from napari_cellfate.io.tables.columns import normalise_column_name
from napari_cellfate.io.tracks.endings import parse_flags
from napari_cellfate.io.tracks.timing import DEFAULT_INTERVAL_NOTE, parse_timestamps
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes
from napari_cellfate.movie.unread import describe_unread_column

# The patterns are searched in a column's name, split into lower-case words.
RELATIVE = re.compile(
    r"parent(?!al)|mother|daughter|\b(child|sister|sib|ancest|predecess|success[oe]r|descend)"
    r"|\b(par|prev|previous|next|relative|source) (id|track|cell|label)|\b(id par|mom|mum)\b"
)
FAMILY = re.compile(r"lineage|family|\b(tree|root|clone|founder|pedigree)")
GENERATION = re.compile(r"generation|\bgen\b")
DIVISION = re.compile(r"divi[sd]|mitos|\bsplit")
DEATH = re.compile(r"\b(dead|death|died|dies|dying|apopto|necro|lysed|lysis|lost|censor|extru)")
SURVIVAL = re.compile(r"\b(alive|viable|surviv)")
ENDING_REASON = re.compile(r"\b(end|ending|stop|termination) (reason|type|cause)")
EXCLUSION = re.compile(r"\b(exclu|discard|ignore|reject|omit|invalid|artefact|artifact|debris)")
INCLUSION = re.compile(r"^(is )?(include|included|keep|valid)$")
TIME = re.compile(r"time|elapsed|\b(t|date|clock|hours?|hrs?|minutes?|seconds?|hpf|hpi)\b")
DEATH_LEVELS = re.compile(r"dead|death|died|dying|apopto(sis|tic)|necro(sis|tic)|lost|censored")
DIVISION_LEVELS = re.compile(r"divided|divides|division|split")
MAX_LEVEL_COUNT = 50
MAX_INTERVAL_RATIO = 1.2
"""Frame intervals that differ by a larger factor are uneven."""


def find_lineage_columns(movie: Movie) -> dict[str, str]:
    """Return `unread_columns` entries for a lineage in a movie that has no divisions."""
    if movie.cells["daughters"].any():
        return {}
    columns = movie.measurements.items()
    return {
        str(c): "parent" for c, values in columns if _is_lineage(movie, _split_words(c), values)
    }


def flag_unread_columns(movie: Movie, settings: ReadSettings) -> Movie:
    """Add ending, exclusion and time columns to `unread_columns`, and a note for each entry."""
    has_time_note = settings.time_column == NO_COLUMN or DEFAULT_INTERVAL_NOTE in movie.notes
    unread, notes = dict(movie.unread_columns), []
    for column, values in movie.measurements.items():
        name = _split_words(column)
        if _is_ending(movie, name, values):
            unread[str(column)] = "ending"
        elif _is_flag_set(values, EXCLUSION.search(name), INCLUSION.search(name)):
            unread[str(column)] = "exclude"
        elif TIME.search(name) and (steps := _compute_time_steps(movie, values)) is not None:
            own_steps = _compute_time_steps(movie, movie.detections["time"])
            ratios = steps / (1 if own_steps is None else own_steps)
            if ratios.max() > MAX_INTERVAL_RATIO * ratios.min():
                unread[str(column).removesuffix(" (file)")] = "time"
            elif (steps != 1).any() and not (
                movie.calibration.frame_interval or settings.frame_interval or has_time_note
            ):
                notes.append(
                    f"The column '{str(column).removesuffix(' (file)')}' seems to hold the time, "
                    "but it was not read as such, so times are in frames. For hours, name it "
                    "(--time-column) and its unit (--time-unit)."
                )
    unread = {c: role for c, role in unread.items() if not _is_decided(c, role, settings)}
    notes += [describe_unread_column(*item) for item in unread.items()]
    return add_notes(replace(movie, unread_columns=unread), *notes)


def _is_decided(column: str, role: str, settings: ReadSettings) -> bool:
    """Return whether `settings` name a column for `role`, or none. A time needs a unit too."""
    requested = getattr(settings, f"{role}_column") or ""
    is_named = normalise_column_name(requested) == normalise_column_name(column)
    return bool(requested) and not (role == "time" and is_named)


def _split_words(column: object) -> str:
    return re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", str(column)).lower().strip()


def _is_flag_set(values: pd.Series, is_positive: object, is_negative: object) -> bool:
    """Return whether `values` are flags with a true (`is_positive`) or false (`is_negative`)."""
    if not (is_positive or is_negative) or (flags := parse_flags(values)) is None:
        return False
    return bool((flags if is_positive else ~flags).any())


def _has_level(values: pd.Series, pattern: re.Pattern[str]) -> bool:
    levels = [] if pd.api.types.is_numeric_dtype(values) else values.dropna().unique()
    return len(levels) <= MAX_LEVEL_COUNT and any(
        pattern.fullmatch(str(level).strip().lower()) for level in levels
    )


def _get_discrete_values(values: pd.Series) -> pd.Series:
    """Return the `values` other than nulls, 0 and -1; none if they are a continuous measurement."""
    values = values.dropna()
    if pd.api.types.is_float_dtype(values) and (values % 1).any():
        return values[:0]
    return values[~values.isin([0, -1, "0", "-1", "[]", "none", "None"])]


def _is_lineage(movie: Movie, name: str, values: pd.Series) -> bool:
    if RELATIVE.search(name):
        ids = _get_discrete_values(values)
        return bool((ids.astype(object) != movie.detections["track_id"][ids.index]).any())
    if DIVISION.search(name):
        return len(_get_discrete_values(values)) > 0
    if GENERATION.search(name):
        return len(_get_discrete_values(values)) > 0 and values.nunique() > 1
    if FAMILY.search(name):
        # Unlike a cell type, a family starts as one track, and gains others later.
        starts = pd.Series(movie.frame[movie.first_rows])
        families = values.take(movie.first_rows).to_numpy()
        is_founder = starts == starts.groupby(families).transform("min")
        founder_counts = is_founder.groupby(families).sum()
        is_later = ~is_founder & pd.notna(families)
        return bool(is_later.any() and (founder_counts == 1).mean() > 0.8)
    return _has_level(values, DIVISION_LEVELS)


def _is_ending(movie: Movie, name: str, values: pd.Series) -> bool:
    if (DEATH.search(name) or ENDING_REASON.search(name)) and len(_get_discrete_values(values)):
        # An integer that varies along a track is an intensity, such as that of a death marker.
        is_status = values.groupby(movie.cell).nunique().max() <= 2
        return is_status and (parse_flags(values) is None or _is_flag_set(values, True, False))
    return _is_flag_set(values, False, SURVIVAL.search(name)) or _has_level(values, DEATH_LEVELS)


def _compute_time_steps(movie: Movie, values: pd.Series) -> np.ndarray | None:
    """Return the increase of `values` per frame, or None unless they order the frames."""
    hours = parse_timestamps(values)
    numbers = pd.to_numeric(values if hours is None else hours, errors="coerce").astype(float)
    ranges = numbers.groupby(movie.frame).agg(["min", "max"])
    gaps = ranges["min"].to_numpy()[1:] - ranges["max"].to_numpy()[:-1]
    if not len(gaps) or not (gaps > 0).all():
        return None
    return np.diff(ranges["min"]) / np.diff(movie.frames)
