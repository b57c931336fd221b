"""Links masks with laptrack over a grid of settings. It runs in laptrack's own environment.

python linking_peers.py MASKS.npy RESULT.json
"""

import json
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from laptrack import LapTrack, OverLapTrack
from skimage.measure import regionprops_table

DISTANCE_CUTOFFS = (0.75, 1.25, 2.5)
"""In cell diameters."""


def list_links(tracks: pd.DataFrame, splits: pd.DataFrame) -> list[list[int]]:
    """Return (frame, label, frame, label) for each link in laptrack's two tables."""
    nodes = {
        track: rows[["frame", "label"]].to_numpy(int).tolist()
        for track, rows in tracks.sort_values("frame").groupby("track_id")
    }
    links = [
        path[index] + path[index + 1] for path in nodes.values() for index in range(len(path) - 1)
    ]
    return links + [nodes[parent][-1] + nodes[child][0] for parent, child in splits.to_numpy()]


def main() -> None:
    masks, runs = np.load(sys.argv[1]), []
    start, coefficients = time.process_time(), (1.0, 0.0, 0.0, 0.0, -1.0)
    tracker = OverLapTrack(
        cutoff=0.9,
        metric_coefs=(1.0, 0.0, -1.0, 0.0, 0.0),
        gap_closing_metric_coefs=(1.0, 0.0, -1.0, 0.0, 0.0),
        gap_closing_max_frame_count=1,
        splitting_cutoff=0.9,
        splitting_metric_coefs=coefficients,
    )
    tracks, splits, _ = tracker.predict_overlap_dataframe(masks)
    seconds = time.process_time() - start
    runs.append(
        {"method": "overlap", "seconds": seconds, "links": list_links(tracks.reset_index(), splits)}
    )

    properties = ("label", "centroid", "area")
    table = pd.concat(
        pd.DataFrame(regionprops_table(image, properties=properties)).assign(frame=frame)
        for frame, image in enumerate(masks)
    )
    axes = [name for name in table if name.startswith("centroid")]
    diameter = table["area"].median() ** (1 / len(axes))
    for cutoff, closes_gaps in product(DISTANCE_CUTOFFS, (False, True)):
        squared = (cutoff * diameter) ** 2
        tracker = LapTrack(
            cutoff=squared, splitting_cutoff=squared, gap_closing_cutoff=closes_gaps and squared
        )
        tracks, splits, _ = tracker.predict_dataframe(table, axes, only_coordinate_cols=False)
        runs.append(
            {"method": "distance", "links": list_links(tracks.reset_index(drop=True), splits)}
        )
    Path(sys.argv[2]).write_text(json.dumps(runs))


if __name__ == "__main__":
    main()
