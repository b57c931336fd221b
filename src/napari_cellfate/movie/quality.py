"""Summarise the quality of a movie's tracks, and list suspect detections."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_cellfate.movie.drift import estimate_drift, is_drifting
from napari_cellfate.movie.field import (
    classify_endings,
    estimate_max_step,
    estimate_spacing,
    resolve_field,
)
from napari_cellfate.movie.movie import Movie

MIN_CYCLE_FRACTION = 0.3
"""A cycle is implausibly short below this fraction of the median cycle."""
JUMP_IN_STEPS = 6.0
JUMP_IN_SPACINGS = 0.5
"""A jump exceeds both multiples: of the median step, and of the cells' spacing."""
MIN_LINK_CONFIDENCE = 0.8
REVIEWED = "reviewed"
"""The column of `Movie.detections` that flags the links that an edit set or confirmed."""
PROBLEMS = {
    "merge": ("merge", "merges"),
    "short cycle": ("implausibly short cycle", "implausibly short cycles"),
    "jump": ("jump", "jumps"),
    "many daughters": ("division into three or more", "divisions into three or more"),
    "doubtful link": ("doubtful link", "doubtful links"),
    "gap": ("gap", "gaps"),
}
ENDING_PHRASES = {
    "divided": "by division",
    "movie ended": "with the movie",
    "left": "by leaving the field",
    "died": "by death",
    "lost": "by being lost",
    "merged": "by merging",
    "unknown": "for no stated reason",
}


@dataclass(frozen=True, eq=False)
class Quality:
    """The result of `check_quality`."""

    movie: Movie
    suspects: pd.DataFrame
    """`problem` (a key of `PROBLEMS`), `cell` (its id), `frame`, `detail`, and `row` of the
    detections; the most serious problems first."""
    endings: dict[str, int]
    """The number of tracks that end for each reason."""
    drift: pd.DataFrame
    matched_detections: float | None
    """With masks, the fraction of the detections that lie in one."""
    tracked_masks: float | None
    """With masks, the fraction of them that have a detection."""

    @property
    def counts(self) -> dict[str, int]:
        """The number of suspects for each problem."""
        counts = self.suspects["problem"].value_counts()
        return {problem: int(counts.get(problem, 0)) for problem in PROBLEMS}

    @property
    def largest_drift(self) -> float:
        """The length of the largest shift since the first frame."""
        return float(np.linalg.norm(self.drift[self.movie.axes], axis=1).max())

    def sentences(self) -> list[str]:
        """Return the summary as sentences."""
        movie, info = self.movie, self.movie.info()
        cells, divisions, detections, frames = (
            f"{info[noun]:,} {noun[:-1] if info[noun] == 1 else noun}"
            for noun in ("cells", "divisions", "detections", "frames")
        )
        problems = [f"{n:,} {PROBLEMS[name][n > 1]}" for name, n in self.counts.items() if n]
        ends = [f"{count:,} {ENDING_PHRASES[reason]}" for reason, count in self.endings.items()]
        sentences = [
            f"{cells} and {divisions}, from {detections} in {frames} ({movie.ndim}D).",
            f"Worth a look: {', '.join(problems)}."
            if problems
            else "There are no gaps, merges, jumps or implausibly short cycles.",
            f"Tracks end: {', '.join(ends)}.",
        ]
        if self.matched_detections is not None:
            sentences.append(
                f"{self.matched_detections:.1%} of the detections match a mask, and "
                f"{self.tracked_masks:.1%} of the masks are tracked."
            )
        if movie.untracked is not None and len(movie.untracked):
            sentences.append(
                f"Untracked spots and masks ({len(movie.untracked):,}) count as neighbours, and "
                "are never at risk."
            )
        if is_drifting(self.drift):
            sentences.append(
                f"Together the cells drift by up to {self.largest_drift:.3g} "
                f"{movie.calibration.length_unit}, which can be subtracted."
            )
        else:
            sentences.append("There is no clear drift.")
        return sentences


def check_quality(movie: Movie, field_size: tuple[float, ...] | None = None) -> Quality:
    """Summarise a movie's tracks, and find merges, jumps, gaps and implausible divisions.

    Parameters
    ----------
    movie : Movie
        The tracks to check.
    field_size : tuple of float, optional
        The field's x, y and optionally z size. By default it comes from the image or the cells.

    Returns
    -------
    Quality
        With `sentences()`, the table `suspects`, the counts of `endings` and the table `drift`.

    Raises
    ------
    CellfateError
        If more than a quarter of the detections lie outside the field.
    """
    shift = estimate_drift(movie)
    findings = {
        "merge": (movie.merges[:, 1], "another track ends in it", None),
        "short cycle": _find_short_cycles(movie),
        "jump": _find_jumps(movie, shift),
        "many daughters": _find_multipolar_divisions(movie),
        "doubtful link": _find_doubtful_links(movie),
        "gap": _find_gaps(movie),
    }
    suspects = pd.concat(
        [_tabulate_suspects(movie, name, *findings[name]) for name in PROBLEMS], ignore_index=True
    )
    if REVIEWED in movie.detections:
        is_open = ~movie.detections[REVIEWED].to_numpy()[suspects["row"]]
        suspects = suspects[is_open].reset_index(drop=True)
    reasons = classify_endings(
        movie, resolve_field(movie, field_size), estimate_max_step(movie)
    ).value_counts()
    counts = {reason: int(reasons[reason]) for reason in ENDING_PHRASES if reasons[reason]}
    return Quality(movie, suspects, counts, shift, *_compute_mask_fractions(movie))


type Findings = tuple[np.ndarray, str, np.ndarray | None]
"""Rows of the detections, a template for their details, and the numbers that go into it."""


def _tabulate_suspects(
    movie: Movie, problem: str, rows: np.ndarray, template: str, numbers: np.ndarray | None
) -> pd.DataFrame:
    distinct, inverse = np.unique(rows * 0 if numbers is None else numbers, return_inverse=True)
    details = pd.array([template.format(number) for number in distinct], "str").take(inverse)
    cell = movie.cells["id"].to_numpy()[movie.cell[rows]]
    columns = {"cell": cell, "frame": movie.frame[rows], "detail": details, "row": rows}
    return pd.DataFrame({"problem": pd.array([problem] * len(rows), "str"), **columns})


def _find_short_cycles(movie: Movie) -> Findings:
    cells = movie.cells
    divides, born = cells["daughters"].to_numpy() > 0, cells["mother"].to_numpy() >= 0
    frames = movie.frame[movie.last_rows] - movie.frame[movie.first_rows] + 1
    complete = np.flatnonzero(divides & born)
    # Weighted by length, so that a burst of false divisions does not make itself typical.
    lengths = np.repeat(
        frames[complete], np.diff(np.r_[movie.first_rows, len(movie.frame)])[complete]
    )
    typical = np.median(lengths) if len(complete) else 0
    short = complete[frames[complete] < MIN_CYCLE_FRACTION * typical]
    short = short[np.argsort(frames[short], kind="stable")]
    return movie.last_rows[short], f"frames: {{}}; typically {typical:.0f}", frames[short]


def _find_jumps(movie: Movie, shift: pd.DataFrame) -> Findings:
    frame_index = np.searchsorted(movie.frames, movie.frame)
    corrected = movie.positions - shift[movie.axes].to_numpy()[frame_index]
    rows = 1 + np.flatnonzero(np.diff(movie.cell) == 0)
    length = np.linalg.norm(corrected[rows] - corrected[rows - 1], axis=1)
    speed = length / (movie.frame[rows] - movie.frame[rows - 1])
    typical = np.median(speed) if len(rows) else 0.0
    jumps = np.flatnonzero(
        speed > np.fmax(JUMP_IN_STEPS * typical, JUMP_IN_SPACINGS * estimate_spacing(movie))
    )
    jumps = jumps[np.argsort(-length[jumps], kind="stable")]
    template = f"{{:.3g}} {movie.calibration.length_unit}; typically {typical:.2g}"
    return rows[jumps], template, length[jumps]


def _find_multipolar_divisions(movie: Movie) -> Findings:
    daughters = movie.cells["daughters"].to_numpy()
    return movie.last_rows[daughters > 2], "{} daughters", daughters[daughters > 2]


def _find_doubtful_links(movie: Movie) -> Findings:
    rows = np.flatnonzero(movie.link_confidence < MIN_LINK_CONFIDENCE)
    rows = rows[np.argsort(movie.link_confidence[rows], kind="stable")]
    return rows, "confidence {:.0%}", movie.link_confidence[rows].round(2)


def _find_gaps(movie: Movie) -> Findings:
    """Find links that skip a frame. A frame without any detection is not a gap."""
    frame_index = np.searchsorted(movie.frames, movie.frame)
    missing = np.where(movie.previous >= 0, frame_index - frame_index[movie.previous] - 1, 0)
    rows = np.flatnonzero(missing)
    rows = rows[np.argsort(-missing[rows], kind="stable")]
    return rows, "frames missing before: {}", missing[rows]


def _compute_mask_fractions(movie: Movie) -> tuple[float | None, float | None]:
    if "label" not in movie.detections:
        return None, None
    matched = movie.detections.loc[movie.detections["label"] != 0, ["frame", "label"]]
    tracked, untracked = len(matched.drop_duplicates()), 0
    if movie.untracked is not None and "label" in movie.untracked:
        untracked = int((movie.untracked["label"].fillna(0) != 0).sum())
    return len(matched) / len(movie.detections), tracked / max(tracked + untracked, 1)
