"""Mask movies with known links: simulated regimes for development, and public data for scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from scipy.ndimage import gaussian_filter
from scipy.spatial import cKDTree

from benchmarks.harness import get_data_directory
from napari_cellfate import ColonySettings, ImageSettings, Movie, render, simulate_colony

type Link = tuple[int, int, int, int]
"""(source frame, source label, target frame, target label)."""


@dataclass(frozen=True)
class Scene:
    """`masks` (frames, (z,) y, x), with labels permuted in each frame, and the true `links`."""

    masks: np.ndarray
    links: set[Link]


def list_links(movie: Movie) -> set[Link]:
    """Return the links of a `movie` that has masks."""
    nodes = movie.detections[["frame", "label"]].to_numpy()
    linked = movie.previous >= 0
    return set(map(tuple, np.hstack([nodes[movie.previous[linked]], nodes[linked]]).tolist()))


def build_scene(masks: np.ndarray, parents: dict[int, int], seed: int = 0) -> Scene:
    """Derive the links from `masks`, whose values are cell ids, and permute each frame's labels."""
    random = np.random.default_rng(seed)
    permuted, links, latest = np.zeros(masks.shape, np.uint16), set(), {}
    for frame, image in enumerate(masks):
        ids = np.setdiff1d(image, [0])
        lookup = np.zeros(int(image.max()) + 1, np.uint16)
        lookup[ids] = 1 + random.permutation(len(ids))
        permuted[frame] = lookup[image]
        current = {int(cell): (frame, int(lookup[cell])) for cell in ids}
        for cell, node in current.items():
            if source := latest.get(cell) or latest.get(parents.get(cell)):
                links.add((*source, *node))
        latest |= current
    return Scene(permuted, links)


class Population:
    """Per-cell arrays in `values`, with the ids and parents that divisions and deaths produce."""

    def __init__(self, **values: np.ndarray) -> None:
        self.values, self.parents = values, {}
        self.ids = 1 + np.arange(len(values["position"]))
        self.next_id = len(self.ids) + 1

    def apply_fates(self, divides: np.ndarray, dies: np.ndarray) -> np.ndarray:
        """Replace dividing cells by two copies. Return -1 and 1 for sisters, and 0 for others."""
        source = np.repeat(np.arange(len(self.ids)), ~dies * (1 + divides))
        self.values = {name: array[source] for name, array in self.values.items()}
        self.ids, born = self.ids[source], divides[source]
        new_ids = self.next_id + np.arange(born.sum())
        self.parents |= dict(zip(new_ids.tolist(), self.ids[born].tolist(), strict=True))
        self.ids[born], self.next_id = new_ids, self.next_id + len(new_ids)
        side = np.zeros(len(source))
        side[born] = np.resize([-1, 1], born.sum())
        return side


def draw_directions(random: np.random.Generator, side: np.ndarray, ndim: int) -> np.ndarray:
    """Return opposite unit vectors for each pair of sisters, and zero for other cells."""
    vectors = random.normal(size=(len(side), ndim))
    vectors[side > 0] = vectors[side < 0]
    return side[:, None] * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def separate_spheres(position: np.ndarray, radius: np.ndarray, iterations: int) -> None:
    """Push overlapping spheres apart, in place."""
    for _ in range(iterations):
        a, b = cKDTree(position).query_pairs(2 * radius.max(), output_type="ndarray").T
        offset = position[a] - position[b]
        overlap = np.maximum((radius[a] + radius[b]) / np.linalg.norm(offset, axis=1) - 1, 0)
        np.add.at(position, a, 0.25 * offset * overlap[:, None])
        np.add.at(position, b, -0.25 * offset * overlap[:, None])


def corrupt_masks(image: np.ndarray, random: np.random.Generator, rate: float) -> np.ndarray:
    """Drop a fraction `rate` of the masks, and add as many small false ones in the background."""
    ids, sizes = np.unique(image[image > 0], return_counts=True)
    image = np.where(np.isin(image, ids[random.random(len(ids)) < rate]), 0, image)
    for _ in range(random.poisson(rate * len(ids))):
        width = max(2, int(np.median(sizes) ** (1 / image.ndim) * random.uniform(0.3, 0.9)))
        window = image[tuple(slice(low, low + width) for low in random.integers(image.shape))]
        window[window == 0] = random.integers(100_000, 1_000_000)
    return image


def simulate_epithelium(
    turnover: float, jitter: float, flow: float, drift: float, errors: float = 0, seed: int = 0
) -> Scene:
    """Simulate a confluent sheet. `turnover` is divisions per cell and frame; lengths are px."""
    random, size, margin, radius = np.random.default_rng(seed), 300, 70, 11.0
    span = size + 2 * margin
    count = int(span**2 / (np.pi * radius**2) * 1.1)
    cells = Population(
        position=random.uniform(0, span, (count, 2)),
        area=random.uniform(0.7, 1.4, count),
        leaving=np.zeros(count, bool),
    )
    pixels, frames = np.indices((size, size)).reshape(2, -1).T + margin, []
    phase, offset = random.uniform(0, 7, 2), np.zeros(2)
    for frame in range(-4, 12):
        area, leaving = cells.values["area"], cells.values["leaving"]
        area *= np.exp(np.where(leaving, -0.4, 1.2 * turnover) + random.normal(0, 0.08, len(area)))
        divides = ~leaving & (random.random(len(area)) < turnover * area**4 / np.mean(area**4))
        dies = leaving & (random.random(len(area)) < 0.6)
        leaving |= ~divides & (random.random(len(area)) < turnover * (len(area) / count) ** 4)
        side = cells.apply_fates(divides, dies)
        position, area = cells.values["position"], cells.values["area"]
        area[side != 0] *= random.normal(0.6, 0.06, np.count_nonzero(side))
        area /= area.mean()
        position += 0.6 * radius * draw_directions(random, side, 2)
        phase += random.normal(0, 0.5, 2)
        position += flow * np.sin(position[:, ::-1] / 60 + phase)
        position += random.normal(0, jitter, position.shape)
        separate_spheres(position, radius * np.sqrt(area), 6 if frame > -4 else 40)
        position[:] = span - np.abs(span - np.abs(position))
        if frame < 0:
            continue
        offset = np.clip(offset + random.normal(0, drift, 2), -45, 45)
        warp = gaussian_filter(random.normal(size=(2, size, size)), (0, 7, 7)).reshape(2, -1).T
        distance, nearest = cKDTree(position).query(pixels + offset + 1.5 * warp / warp.std(), 4)
        owner = np.argmin(distance**2 - radius**2 * area[nearest], axis=1)
        image = cells.ids[nearest[np.arange(len(owner)), owner]].reshape(size, size)
        image[:-1, :-1] *= (image[:-1, :-1] == image[1:, :-1]) & (image[:-1, :-1] == image[:-1, 1:])
        frames.append(corrupt_masks(image, random, errors))
    return build_scene(np.array(frames), cells.parents)


def simulate_nuclei(
    shape: tuple[int, ...],
    count: int,
    step: float,
    persistence: float = 0,
    errors: float = 0,
    frame_count: int = 30,
    z_step: float = 1,
    seed: int = 0,
) -> Scene:
    """Simulate ellipsoids that walk, divide and die. `step` is in px per axis and frame."""
    random, ndim, radius = np.random.default_rng(seed), len(shape), 7.0
    scale = np.array([z_step, 1, 1])[-ndim:]
    cells = Population(
        position=random.uniform(0, 1, (count, ndim)) * shape * scale,
        velocity=random.normal(0, step, (count, ndim)),
        axis=random.normal(0, 0.35, (count, ndim)),
        size=random.lognormal(0, 0.15, count),
        speed=random.lognormal(0, 0.35, count),
        phase=random.random(count),
    )
    frames = []
    for _ in range(frame_count):
        phase = cells.values["phase"]
        phase += random.uniform(0, 2 / 30, len(phase))
        side = cells.apply_fates(phase > 1, random.random(len(phase)) < 0.004)
        position, velocity, axis, size, speed, phase = cells.values.values()
        phase[side != 0] = 0
        velocity *= persistence
        velocity += random.normal(0, step * np.sqrt(1 - persistence**2), velocity.shape)
        position += speed[:, None] * velocity + 1.4 * radius * draw_directions(random, side, ndim)
        axis += random.normal(0, 0.1, axis.shape) - 0.04 * axis
        volume = size * (0.45 + np.sqrt(phase)) * random.lognormal(0, 0.06, len(size))
        radii = radius * volume ** (1 / ndim)
        separate_spheres(position, radii, 4)
        image = np.zeros(shape, np.int64)
        for cell, centre, long_axis, extent in zip(cells.ids, position, axis, radii, strict=True):
            low = np.clip((centre - 2 * extent) / scale, 0, shape).astype(int)
            high = np.clip((centre + 2 * extent) / scale + 1, 0, shape).astype(int)
            offset = (np.moveaxis(np.indices(high - low), 0, -1) + low) * scale - centre
            stretch = 1 + 2 * long_axis @ long_axis
            distance = (offset**2).sum(-1) - 2 * (offset @ long_axis) ** 2 / stretch
            image[tuple(map(slice, low, high, strict=True))][
                distance * stretch ** (1 / ndim) < extent**2
            ] = cell
        frames.append(corrupt_masks(image, random, errors))
    return build_scene(np.array(frames), cells.parents)


def simulate_rods(doubling_frames: int, seed: int = 0) -> Scene:
    """Simulate a microcolony of rods that elongate, push each other and divide in the middle."""
    random, size, width, substeps = np.random.default_rng(seed), 400, 9.0, 60 // doubling_frames
    cells = Population(
        position=size / 2 + random.normal(0, 12, (2, 2)),
        angle=random.uniform(0, np.pi, 2),
        length=random.uniform(26, 40, 2),
    )
    pixels, frames = np.indices((size, size)).reshape(2, -1).T, []
    for step in range(340):
        length = cells.values["length"]
        length *= 2 ** random.normal(1 / 60, 0.004, len(length))
        divides = (length > random.normal(50, 4, len(length))) & (step % substeps == 0)
        side = cells.apply_fates(divides, np.zeros(len(length), bool))
        position, angle, length = cells.values.values()
        length[side != 0] /= 2
        position += (side * length / 2)[:, None] * np.column_stack([np.sin(angle), np.cos(angle)])
        angle += random.normal(0, 0.01 + 0.05 * np.abs(side))
        owner = np.repeat(np.arange(len(length)), 12)
        lever = np.outer(length - width, np.linspace(-0.5, 0.5, 12)).ravel()
        for _ in range(6):
            direction = np.column_stack([np.sin(angle), np.cos(angle)])[owner]
            beads = position[owner] + lever[:, None] * direction
            a, b = cKDTree(beads).query_pairs(width, output_type="ndarray").T
            a, b = a[owner[a] != owner[b]], b[owner[a] != owner[b]]
            offset, force = beads[a] - beads[b], np.zeros_like(beads)
            push = offset * (width / np.linalg.norm(offset, axis=1, keepdims=True) - 1)
            np.add.at(force, a, push)
            np.add.at(force, b, -push)
            np.add.at(position, owner, 0.08 * force)
            torque = lever * (force[:, 0] * direction[:, 1] - force[:, 1] * direction[:, 0])
            angle += 0.6 * np.bincount(owner, torque) / length**2
        if step % substeps == 0:
            tree = cKDTree(beads + random.normal(0, 0.3, beads.shape))
            nearest = tree.query(pixels, distance_upper_bound=width / 2)[1]
            frames.append(np.r_[cells.ids[owner], 0][nearest].reshape(size, size))
    return build_scene(np.array(frames), cells.parents)


def render_colony(**changes: float) -> Scene:
    """Render a colony like the shipped sample, with `changes` to its `ColonySettings`."""
    defaults = {"founders": 35, "size": 600, "frame_interval": 1, "diameter": 15, "diffusion": 20}
    settings = ColonySettings(**defaults | changes)
    image_settings = ImageSettings(image_pixel=2.5, nucleus_radius=7)
    movie = render(simulate_colony(settings), image_settings, size=(settings.size,) * 2)
    parents = dict(enumerate(movie.cells["mother"] + 1, start=1))
    return build_scene(np.asarray(movie.masks.data[:, 0]), parents)


def read_ctc_scene(name: str) -> Scene:
    """Read the Cell Tracking Challenge directory `name` of the public data."""
    directory = get_data_directory() / name

    def get_frame_index(path: Path) -> int:
        return int("".join(filter(str.isdigit, path.stem)))

    paths = sorted(directory.glob("*.tif"), key=get_frame_index)
    tracks = np.loadtxt(next(directory.glob("*track.txt")), int)
    masks = np.array([tifffile.imread(path) for path in paths])
    return build_scene(masks, dict(tracks[:, [0, 3]].tolist()))


def read_ecoli_scene() -> Scene:
    """Read the E. coli masks. Their reference links were themselves made by laptrack."""
    directory = get_data_directory() / "ecoli-images"
    masks = tifffile.imread(directory / "masks.tif")
    relabelled = np.zeros_like(masks)
    for row in pd.read_csv(directory / "laptrack_track_df.csv").itertuples():
        relabelled[row.frame][masks[row.frame] == row.label] = row.track_id + 1
    splits = pd.read_csv(directory / "laptrack_split_df.csv") + 1
    return build_scene(relabelled, dict(splits[["child_track_id", "parent_track_id"]].to_numpy()))


def read_nuclei_scene() -> Scene:
    """Read the nuclei masks, whose labels are track ids without a lineage."""
    return build_scene(
        tifffile.imread(get_data_directory() / "nuclei-images" / "example_label.tif"), {}
    )


SIMULATED: dict[str, Callable[..., Scene]] = {
    "epithelium": partial(simulate_epithelium, 0.02, 1.5, 2, 1),
    "epithelium, long interval": partial(simulate_epithelium, 0.1, 3.5, 3, 2),
    "epithelium, flow": partial(simulate_epithelium, 0.04, 2, 9, 2),
    "epithelium, stage jumps": partial(simulate_epithelium, 0.04, 2, 2, 20),
    "epithelium, mask errors": partial(simulate_epithelium, 0.04, 2, 3, 2, 0.03),
    "nuclei": partial(simulate_nuclei, (400, 400), 60, 3),
    "nuclei, fast": partial(simulate_nuclei, (500, 500), 80, 9, 0.8),
    "nuclei, mask errors": partial(simulate_nuclei, (400, 400), 70, 3, 0.3, 0.05),
    "nuclei, few": partial(simulate_nuclei, (200, 200), 4, 4, 0.3),
    "nuclei, 3D": partial(simulate_nuclei, (24, 160, 160), 70, 3, 0.3, 0.02, 14, 3),
    "rods": partial(simulate_rods, 12),
    "rods, long interval": partial(simulate_rods, 5),
    "rendered colony": render_colony,
    "rendered colony, slow": partial(render_colony, diffusion=5),
}
PUBLIC: dict[str, Callable[[], Scene]] = {
    "epidermis": partial(read_ctc_scene, "epidermis/ctc"),
    "HeLa": partial(read_ctc_scene, "formats/ctc/Fluo-N2DL-HeLa_01_RES"),
    "E. coli": read_ecoli_scene,
    "fluorescent nuclei": read_nuclei_scene,
}
