"""Recognise the files of a save that has no record: version 0.1 wrote none, and a copy may lack it.

A file counts only if both its name and its contents are those that a save writes.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path

SUMMARY_KEYS = (
    {"at_risk", "events", "link", "selected"},
    {"cells", "relations", "types", "sampled_types"},
    {"cells", "relations", "kernel", "dimensions"},
    {"cells", "models", "best"},
    {"movies", "onsets"},
)
"""Keys of `summary.json` for hazard, blocks, embed, compare and plan."""
RESULT_PATTERNS = {
    "summary.json": r"\{",
    "settings.json": r'(?s)\{.*"seed":',
    "preparation.json": r'\{\s*"reading":',
    "report.html": r"(?s).*<title>[^<]*napari-cellfate</title>",
    "figures/*.svg": r"(?s)(?!.*<dc:date>).*<dc:title>Matplotlib",
    "by_condition.csv": "condition,feature,weight,low,high,",
    "calibration.csv": "rows,observed,expected",
    "chains.csv": "chain,score,types,",
    "coefficients.csv": "feature,weight,low,high,inclusion,",
    "comparison.csv": "link,features,log_likelihood,|model,relation,average_precision,",
    "conditions.csv": "contrast,weight,low,high,",
    "curves.csv": "relation,false_positive_rate,recall,",
    "embedding.csv": r"id,\w+_1\b",
    "fates.csv": "fate,feature,weight,low,high,",
    "held_out.csv": "relation,pairs,links,auc,",
    "incidence.csv": "group,clock,at,fate,",
    "kernel.csv": "feature,r_inner,r_outer,weight,",
    "left_out.csv": "reason,rows",
    "link_curves.csv": "relation,source_type,target_type,",
    "movies.csv": "movie,.*rows,events,",
    "path.csv": "penalty,feature,effect",
    "power.csv": "movies,onsets,power,",
    "predictions.csv": "source,target,.*probability",
    "range.csv": "feature,radius,low,high",
    "rates.csv": "feature,unit,at,level,",
    "scores.csv": "relation,pairs,links,auc,",
    "selection.csv": "kernel,dimensions,regularisation,",
    "sisters.csv": "sisters,observed,expected",
    "skipped.csv": "movie,reason",
    "smooth.csv": "feature,unit,at,effect,",
    "thresholds.csv": "feature,height,events,",
    "type_summary.csv": "type,cells,",
    "typed-tracks.csv": "frame,track_id,.*type",
    "types.csv": "id,type,.*certainty",
    "unselected.csv": "feature,weight,low,high,",
    "validation.csv": "penalty,excess_loss,",
}
"""For each glob pattern, a regular expression for the start of the file."""
OME_TIFF_PATTERN = r'(?s).*Creator="tifffile'
CTC_MASK_PATTERN = OME_TIFF_PATTERN + '.*Name="track"'
SAMPLE_BYTES = 8192
SAVE_DURATION_SECONDS = 10
"""A file modified later than this after the summary was edited after the save."""


def find_unrecorded_files(directory: Path, kind: str) -> dict[str, bool]:
    """Map the relative path of each file of a save of this `kind` to whether it was edited."""
    if kind == "results":
        keys = _read_keys(directory / "summary.json")
        if any(expected <= keys for expected in SUMMARY_KEYS):
            return _match_files(directory, RESULT_PATTERNS, directory / "summary.json")
    elif kind == "simulation" and "colony" in (keys := _read_keys(directory / "simulation.json")):
        patterns = {"simulation.json": r"\{", "tracks.csv": "frame,track_id,parent_id,"}
        if "images" in keys:
            patterns |= dict.fromkeys(("image.ome.tif", "masks.ome.tif"), OME_TIFF_PATTERN)
        return _match_files(directory, patterns, directory / "simulation.json")
    elif kind == "tracks" and (directory / "res_track.txt").is_file():
        patterns = {f"mask{'[0-9]' * digits}.tif": CTC_MASK_PATTERN for digits in (3, 4, 5)}
        if masks := _match_files(directory, patterns, directory / "res_track.txt"):
            # Masks take long to write, so each is compared with the median instead.
            times = {name: _get_modified_time(directory / name) for name in masks}
            times["res_track.txt"] = start = _get_modified_time(directory / "res_track.txt")
            median = sorted(times.values())[len(times) // 2]
            end = median + abs(median - start) + SAVE_DURATION_SECONDS
            return {name: time > end for name, time in times.items()}
    return {}


def _match_files(directory: Path, patterns: Mapping[str, str], summary: Path) -> dict[str, bool]:
    """Map each file that matches `patterns` to whether it was modified after `summary`."""
    end = _get_modified_time(summary) + SAVE_DURATION_SECONDS
    return {
        file.relative_to(directory).as_posix(): _get_modified_time(file) > end
        for name, pattern in patterns.items()
        for file in directory.glob(name)
        if file.is_file() and re.match(pattern, _read_sample(file))
    }


def _read_sample(file: Path) -> str:
    """Return the start of `file`, followed by its end, where a TIFF file has its OME-XML."""
    with file.open("rb") as stream:
        start = stream.read(SAMPLE_BYTES)
        stream.seek(max(len(start), file.stat().st_size - SAMPLE_BYTES))
        return (start + stream.read()).decode("latin-1")


def _read_keys(file: Path) -> set[str]:
    try:
        return set(json.loads(file.read_bytes()).keys())
    except OSError, ValueError, AttributeError:
        return set()


def _get_modified_time(file: Path) -> float:
    return file.stat().st_mtime
