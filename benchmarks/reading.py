"""Reading and writing tracks, and TrackMate XML against the Python readers that exist for it."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, get_peer_python, measure_best_time
from napari_cellfate.io.read import read_movie
from napari_cellfate.io.tables.writer import write_table
from napari_cellfate.io.write import write_tracks

PEERS = {
    "pytrackmate": "from pytrackmate import trackmate_peak_import as f\n"
    "read = lambda path: f(path, get_tracks=True)",
    "pycellin": "from pycellin import load_TrackMate_XML as read",
}
FEATURES = "QUALITY RADIUS MEAN_INTENSITY_CH1 MEDIAN_INTENSITY_CH1 MIN_INTENSITY_CH1"
FEATURES += " MAX_INTENSITY_CH1 TOTAL_INTENSITY_CH1 STD_INTENSITY_CH1 CONTRAST_CH1 SNR_CH1"
EDGE_FEATURES = "LINK_COST DIRECTIONAL_CHANGE_RATE SPEED DISPLACEMENT EDGE_TIME EDGE_X_LOCATION"
EDGE_FEATURES += " EDGE_Y_LOCATION EDGE_Z_LOCATION"
CYCLE = 25


def simulate_families(founder_count: int) -> pd.DataFrame:
    """Return tracks in frame order. Each founder divides twice, which gives 175 detections."""
    random = np.random.default_rng(0)
    family, member, age = np.indices((founder_count, 7, CYCLE)).reshape(3, -1)
    member += 1
    table = pd.DataFrame(
        {
            "frame": np.log2(member).astype(int) * CYCLE + age,
            "track_id": 8 * family + member,
            "parent_id": np.where(member > 1, 8 * family + member // 2, -1),
            "x": random.uniform(0, 5000, founder_count)[family] + random.normal(size=len(age)),
            "y": random.uniform(0, 5000, founder_count)[family] + random.normal(size=len(age)),
            "state": np.where(age > 12, "on", "off"),
            "marker": random.gamma(2, 100, len(age)),
        }
    )
    return table.sort_values("frame", kind="stable", ignore_index=True)


def write_trackmate(path: Path, founder_count: int) -> int:
    """Write TrackMate 7 XML with its usual features, and return the number of spots."""
    table, random = simulate_families(founder_count), np.random.default_rng(0)
    movie_rows = table.reset_index(names="spot").set_index(["track_id", "frame"])["spot"]
    earlier = np.where(table["frame"] % CYCLE, table["track_id"], table["parent_id"])
    table["previous"] = movie_rows.reindex(zip(earlier, table["frame"] - 1, strict=True)).to_numpy()

    def format_values(names: str) -> str:
        return " ".join(f'{name}="{random.random() * 100}"' for name in names.split())

    def format_declarations(kind: str, names: str) -> str:
        integer_features = ("FRAME", "VISIBILITY", "SPOT_SOURCE_ID", "SPOT_TARGET_ID", "TRACK_ID")
        features = (
            f'<Feature feature="{name}" name="{name}" shortname="{name}" dimension="NONE" '
            f'isint="{str(name in integer_features).lower()}" />'
            for name in names.split()
        )
        return f"<{kind}Features>{''.join(features)}</{kind}Features>"

    position_features = "POSITION_X POSITION_Y POSITION_Z POSITION_T FRAME VISIBILITY"
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>\n<TrackMate version="7.11.1"><Log>none</Log>',
        '<Model spatialunits="micron" timeunits="min"><FeatureDeclarations>',
        format_declarations("Spot", f"{FEATURES} {position_features}"),
        format_declarations("Edge", f"SPOT_SOURCE_ID SPOT_TARGET_ID {EDGE_FEATURES}"),
        format_declarations("Track", "TRACK_ID"),
        f'</FeatureDeclarations><AllSpots nspots="{len(table)}">',
    ]
    for frame, spots in table.groupby("frame"):
        lines.append(f'<SpotsInFrame frame="{frame}">')
        lines += [
            f'<Spot ID="{spot}" name="ID{spot}" {format_values(FEATURES)} POSITION_X="{x}" '
            f'POSITION_Y="{y}" POSITION_Z="0.0" POSITION_T="{frame * 5.0}" FRAME="{frame}" '
            'VISIBILITY="1" />'
            for spot, x, y in spots[["x", "y"]].itertuples()
        ]
        lines.append("</SpotsInFrame>")
    lines.append("</AllSpots><AllTracks>")
    for family, spots in table.groupby(table["track_id"] // 8):
        lines.append(f'<Track name="Track_{family}" TRACK_ID="{family}">')
        lines += [
            f'<Edge SPOT_SOURCE_ID="{source:.0f}" SPOT_TARGET_ID="{target}" '
            f"{format_values(EDGE_FEATURES)} />"
            for target, source in spots["previous"].dropna().items()
        ]
        lines.append("</Track>")
    lines += ["</AllTracks><FilteredTracks>"]
    lines += [f'<TrackID TRACK_ID="{family}" />' for family in range(founder_count)]
    lines += [
        '</FilteredTracks></Model><Settings><ImageData pixelwidth="0.5" pixelheight="0.5" '
        'voxeldepth="1.0" timeinterval="5.0" /><InitialSpotFilter feature="QUALITY" value="0.0" '
        'isabove="true" /><SpotFilterCollection /></Settings></TrackMate>'
    ]
    path.write_text("\n".join(lines), "utf-8")
    return len(table)


def measure_peer_time(name: str, path: Path) -> float:
    """Return the best time of the peer `name` on `path`, without its start and imports."""
    runs = 1 if name == "pycellin" else 4
    script = f"{PEERS[name]}\nimport sys, timeit\n"
    script += "timer = timeit.Timer(lambda: read(sys.argv[1]), 'gc.enable()')\n"
    script += f"print(min(timer.repeat({runs}, 1)))"
    command = [get_peer_python("readers", *PEERS), "-W", "ignore", "-c", script, path]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def run_benchmark() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        xml = Path(directory, "tracks.xml")
        for founder_count in (10, 300):
            spots = write_trackmate(xml, founder_count)
            peers = {name: measure_peer_time(name, xml) for name in PEERS}
            fastest = min(peers, key=peers.__getitem__)
            rows.append(
                Row(
                    f"Read TrackMate XML, {spots:,} spots",
                    measure_best_time(lambda: read_movie(xml)),
                    fastest,
                    peers[fastest],
                    "2×",
                    "The faster of pytrackmate and pycellin; pytrackmate builds no lineage",
                )
            )
        table = simulate_families(5715)
        for suffix in ("csv", "parquet"):
            path = Path(directory, f"tracks.{suffix}")
            write_table(table, path)
            seconds = measure_best_time(lambda path=path: read_movie(path), 2)
            rows.append(Row(f"Read and validate a million detections, .{suffix}", seconds))
        movie = read_movie(path)
        for suffix in ("csv", "geff"):
            path = Path(directory, f"saved.{suffix}")
            seconds = measure_best_time(lambda path=path: write_tracks(movie, path, True), 1)
            rows.append(Row(f"Save a million detections, .{suffix}", seconds))
    return rows


if __name__ == "__main__":
    print(*run_benchmark(), sep="\n")
