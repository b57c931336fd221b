"""Images of a simulated colony: nuclei, a marker that rises after each onset, and masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from uuid import uuid4

import dask.array as da
import numpy as np
from scipy.ndimage import gaussian_filter

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.settings import Settings, declare_option
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.field import estimate_spacing
from napari_cellfate.movie.movie import Movie

CHANNELS = ("nuclei", "marker")
RADIUS_PER_SPACING = 0.27
RADIUS_PIXELS = 4.0
BLUR_PIXELS = 0.7
MAX_PIXELS = 200_000_000


class ImageSettings(Settings):
    """The resolution, brightness, noise and bleaching of simulated images.

    Each field is a keyword parameter, and `cellfate simulate --help` describes it.

    Raises
    ------
    CellfateError
        If a value is out of range.
    """

    image_pixel: float | None = declare_option(
        None, "The size of a pixel; by default an eighth of a nucleus", unit="µm", gt=0
    )
    nucleus_radius: float | None = declare_option(
        None, "The nuclei's radius; by default it suits the cells' spacing", unit="µm", gt=0
    )
    brightness: float = declare_option(
        100.0, "A cell that is on, above the background", gt=0, le=10_000
    )
    resting: float = declare_option(
        0.2, "A cell that is off, as a fraction of one that is on", ge=0, lt=1
    )
    background_level: float = declare_option(30.0, "The light between the cells", ge=0, le=10_000)
    noise: float = declare_option(
        1.0, "The pixels' noise, as a multiple of photon noise", ge=0, le=100
    )
    flicker: float = declare_option(
        0.1, "How much a cell's brightness varies between frames", ge=0, le=1
    )
    variation: float = declare_option(0.1, "How much brightness varies between cells", ge=0, le=1)
    fade: float = declare_option(
        0.3, "The fraction of the intensity that is lost to bleaching by the last frame", ge=0, lt=1
    )
    rise: int = declare_option(3, "How long the marker takes to rise", unit="frames", ge=1, le=1000)


def render(
    movie: Movie,
    settings: ImageSettings | None = None,
    *,
    size: tuple[float, ...] | None = None,
    seed: int = 0,
) -> Movie:
    """Add simulated images and masks to a movie.

    Parameters
    ----------
    movie : Movie
        A movie with a measurement `state` of 0 and 1.
    settings : ImageSettings, optional
        The resolution, brightness, noise and bleaching.
    size : tuple of float, optional
        The field's x, y and optional z extent in µm. By default it just contains the cells.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Movie
        With a lazy uint16 image of shape (frames, 2, [z,] y, x), whose channels are "nuclei" and
        "marker", and lazy masks in which a cell's label is its row plus one.

    Raises
    ------
    CellfateError
        If one frame would exceed 200 million pixels.
    """
    settings = settings or ImageSettings()
    radius = settings.nucleus_radius or float(
        np.fmax(RADIUS_PER_SPACING * estimate_spacing(movie), 1.0)
    )
    pixel = settings.image_pixel or float(f"{radius / RADIUS_PIXELS:.2g}")
    extent = np.array(size[::-1]) if size else movie.positions.max(axis=0) + pixel
    shape = tuple(int(side) for side in np.ceil(extent / pixel))
    if np.prod(shape, dtype=float) > MAX_PIXELS:
        raise CellfateError(f"An image of {shape} pixels is too large to draw. Use larger pixels.")
    random = np.random.default_rng([seed, len(movie.frame)])
    intensity = random.lognormal(0, settings.flicker, (2, len(movie.frame)))
    intensity[0] *= random.lognormal(0, settings.variation, len(movie.cells))[movie.cell]
    intensity[1] *= compute_true_marker(movie, settings, seed)
    renderer = _Renderer(movie, settings, shape, pixel, radius / pixel, intensity, seed)
    calibration = Calibration("µm", (pixel,) * movie.ndim, movie.calibration.frame_interval)
    frames, labels = int(movie.frames[-1]) + 1, np.min_scalar_type(max(len(movie.cells), 256))
    image = _build_lazy_stack(
        renderer.render_image, frames, (len(CHANNELS), *shape), np.dtype(np.uint16)
    )
    masks = _build_lazy_stack(renderer.render_masks, frames, (1, *shape), labels)
    return replace(
        movie,
        detections=movie.detections.assign(label=movie.cell + 1),
        calibration=calibration,
        image=Stack(image, CHANNELS, calibration),
        masks=Stack(masks, ("masks",), calibration),
    )


def compute_true_marker(movie: Movie, settings: ImageSettings, seed: int = 0) -> np.ndarray:
    """Return each detection's marker without noise or bleaching; a typical on cell has 1."""
    state = movie.get_measurement("state").to_numpy(float)
    rows, risen = np.arange(len(state)), np.zeros(len(state))
    for _ in range(settings.rise):
        risen += state[rows] / settings.rise
        rows = np.where(movie.previous[rows] >= 0, movie.previous[rows], rows)
    own = np.random.default_rng(seed).lognormal(0, settings.variation, len(movie.cells))
    return np.asarray(own[movie.cell] * (settings.resting + (1 - settings.resting) * risen))


@dataclass(frozen=True, eq=False)
class _Renderer:
    movie: Movie
    settings: ImageSettings
    shape: tuple[int, ...]
    pixel: float
    radius: float
    """In pixels."""
    intensity: np.ndarray
    """(channel, detection)."""
    seed: int

    def render_masks(self, frame: int) -> np.ndarray:
        owner = self._assign_pixels(frame)
        return np.where(owner >= 0, self.movie.cell[owner] + 1, 0)[None]

    def render_image(self, frame: int) -> np.ndarray:
        settings, owner = self.settings, self._assign_pixels(frame)
        remaining = (1 - settings.fade) ** (frame / max(self.movie.frames[-1], 1))
        cells = np.where(owner >= 0, self.intensity[:, owner], 0) * settings.brightness * remaining
        photons = gaussian_filter(cells, (0, *[BLUR_PIXELS] * len(self.shape)))
        photons += settings.background_level * np.linspace(0.85, 1.15, self.shape[-1])
        noise = np.random.default_rng([self.seed, frame, 1]).standard_normal(photons.shape)
        return np.clip(np.rint(photons + settings.noise * np.sqrt(photons) * noise), 0, 65_535)

    def _assign_pixels(self, frame: int) -> np.ndarray:
        """Return the nearest detection whose nucleus covers each pixel, or -1."""
        rows, ndim = self.movie.get_rows_in_frame(frame), len(self.shape)
        centres = self.movie.positions[rows, None] / self.pixel
        reach = int(self.radius + 1)
        offsets = np.indices((2 * reach + 1,) * ndim).reshape(ndim, -1).T - reach
        pixels = np.rint(centres).astype(int) + offsets
        distance = np.linalg.norm(pixels - centres, axis=2)
        inside = (distance <= self.radius) & ((pixels >= 0) & (pixels < self.shape)).all(axis=2)
        nearest_first = np.argsort(distance[inside])
        flat = np.ravel_multi_index(tuple(pixels[inside].T), self.shape)[nearest_first]
        flat, first = np.unique(flat, return_index=True)
        owner = np.full(self.shape, -1)
        owner.flat[flat] = rows[np.nonzero(inside)[0][nearest_first[first]]]
        return owner


def _build_lazy_stack(
    draw: Callable[[int], np.ndarray], frames: int, shape: tuple[int, ...], dtype: np.dtype
) -> da.Array:
    def render_block(block_id: tuple[int, ...]) -> np.ndarray:
        return draw(block_id[0])[None].astype(dtype)

    chunks = ((1,) * frames, *((side,) for side in shape))
    meta = np.empty((0,) * len(chunks), dtype)
    return da.map_blocks(render_block, chunks=chunks, dtype=dtype, meta=meta, name=uuid4().hex)
