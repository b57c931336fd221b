"""Small analyses to save and to change."""

import pandas as pd

from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.risk.table import combine_fingerprints
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.render import ImageSettings, render
from napari_cellfate.simulate.settings import ColonySettings
from napari_cellfate.states.settings import StateSettings

MARKER = StateSettings(marker="marker")
COLONY = ColonySettings(
    founders=12, size=120, duration=16, frame_interval=1, strength=3, diameter=14
)


def render_colony(seed=0, **changes):
    movie = simulate_colony(COLONY.replace(seed=seed, **changes))
    return render(movie, ImageSettings(image_pixel=2.5, nucleus_radius=6), seed=seed)


def build_result_stub(analysis):
    """Return a result with the fingerprint of `analysis`, without fitting."""
    fingerprint = combine_fingerprints(movie.fingerprint for movie in analysis.movies)
    tables = {"coefficients": pd.DataFrame({"feature": ["=time"], "weight": [0.1]})}
    return HazardResult(
        HazardSettings(seed=7, features=("time",)), {"events": 3}, tables, fingerprint
    )
