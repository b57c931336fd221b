"""Compares the linker with laptrack, in wrong links and in CPU time.

python -m benchmarks.linking [SCENE...]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, get_peer_python
from benchmarks.linking_scenes import PUBLIC, SIMULATED, Scene, list_links
from napari_cellfate import Runner, link_masks
from napari_cellfate.io.images.stacks import build_stack


def run_linker(scene: Scene) -> tuple[int, float]:
    """Return the number of missing and extra links, and the CPU time after compilation."""
    axes, runner = "TZYX" if scene.masks.ndim == 4 else "TYX", Runner(threads=1)
    link_masks(build_stack(scene.masks[:3], axes, masks=True), runner=runner)
    start = time.process_time()
    movie = link_masks(build_stack(scene.masks, axes, masks=True), runner=runner)
    seconds = time.process_time() - start
    return len(list_links(movie) ^ scene.links), seconds


def run_laptrack(scene: Scene) -> list[dict[str, Any]]:
    """Return `method` and `errors` of each laptrack run. The first, by overlap, has `seconds`."""
    python = get_peer_python("laptrack", "laptrack", "scikit-image")
    with tempfile.TemporaryDirectory() as directory:
        masks, result = Path(directory, "masks.npy"), Path(directory, "result.json")
        np.save(masks, scene.masks)
        subprocess.run(
            [python, Path(__file__).with_name("linking_peers.py"), masks, result], check=True
        )
        runs = json.loads(result.read_text())
    return [run | {"errors": len(set(map(tuple, run["links"])) ^ scene.links)} for run in runs]


def run_benchmark() -> list[Row]:
    scene = PUBLIC["epidermis"]()
    (errors, seconds), overlap = run_linker(scene), run_laptrack(scene)[0]
    note = f"{errors} wrong links, against {overlap['errors']}"
    return [
        Row(
            "Link the epidermis masks",
            seconds,
            "laptrack by overlap",
            overlap["seconds"],
            "10×",
            note,
        )
    ]


def main() -> None:
    scenes = PUBLIC | SIMULATED
    print("| Masks | Links | Wrong | laptrack, overlap | laptrack, distance | Time | laptrack's |")
    for name in sys.argv[1:] or scenes:
        scene = scenes[name]()
        (errors, seconds), (overlap, *others) = run_linker(scene), run_laptrack(scene)
        counts = len(scene.links), errors, overlap["errors"], min(run["errors"] for run in others)
        print(
            "",
            name,
            *counts,
            f"{seconds:.2f} s",
            f"{overlap['seconds']:.1f} s |",
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main()
