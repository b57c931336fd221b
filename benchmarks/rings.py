"""Ring counts, beside the faster of two routes through scipy's cKDTree. One thread each."""

from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.harness import Row, measure_best_time
from napari_cellfate import Runner
from napari_cellfate.features.rings import Points, Rings, count_in_rings

RINGS = Rings(10.0, 10)
NEIGHBOURS = 70
"""Within the outer ring: about what the default rings hold."""
CASES = ((100, 1000, 2), (2000, 50, 2), (50_000, 2, 2), (5000, 20, 3))


def count_by_pairs(frames: np.ndarray) -> np.ndarray:
    counts = []
    for points in frames:
        tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
        a, b = tree.query_pairs(RINGS.reach, output_type="ndarray").T
        apart = points.take(a, axis=0) - points.take(b, axis=0)
        ring = (np.sqrt(np.einsum("ij,ij->i", apart, apart)) / RINGS.width).astype(int)
        size = len(points) * RINGS.count
        counts.append(sum(np.bincount(end * RINGS.count + ring, None, size) for end in (a, b)))
    return np.concatenate(counts).reshape(-1, RINGS.count)


def count_by_balls(frames: np.ndarray) -> None:
    for points in frames:
        tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
        for radius in RINGS.edges[1:]:
            tree.query_ball_point(points, radius, return_length=True)


def run_benchmark() -> list[Row]:
    rng, rows = np.random.default_rng(0), []
    for cells, count, ndim in CASES:
        ball = np.pi * RINGS.reach**ndim * (1 if ndim == 2 else 4 / 3)
        frames = rng.random((count, cells, ndim)) * (cells * ball / NEIGHBOURS) ** (1 / ndim)
        points = Points(np.repeat(np.arange(count), cells), frames.reshape(-1, ndim))
        ours = partial(count_in_rings, points, points, RINGS, runner=Runner(threads=1))
        assert np.array_equal(ours() - np.eye(RINGS.count)[0], count_by_pairs(frames))
        peer = min(
            measure_best_time(partial(count_by_pairs, frames), 5),
            measure_best_time(partial(count_by_balls, frames), 1),
        )
        task = f"Ten ring counts, {count:,} frames of {cells:,} cells, {ndim}D"
        rows.append(Row(task, measure_best_time(ours, 5), "cKDTree", peer, "10×"))
    return rows


if __name__ == "__main__":
    print(*run_benchmark(), sep="\n")
