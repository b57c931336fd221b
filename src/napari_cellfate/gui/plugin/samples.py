"""File > Open Sample. napari.yaml names each sample by a URI that the reader accepts."""

from collections.abc import Callable

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.circuits.contacts import contact_circuit
from napari_cellfate.circuits.graph.settings import ContactSettings
from napari_cellfate.common.runner import Runner
from napari_cellfate.datasets.epidermis import epidermis
from napari_cellfate.datasets.sample import sample_movie
from napari_cellfate.simulate.circuits import layered_circuit
from napari_cellfate.simulate.partners import partner_movie

SCHEME = "cellfate://"


def _build_hidden_types_sample(runner: Runner) -> Analysis:
    movie = partner_movie(runner=runner).with_states("state")
    circuit = contact_circuit(movie, ContactSettings(last_frame=79), runner, truth="hidden_type")
    return Analysis().with_movies([movie]).with_circuit(circuit)


SAMPLES: dict[str, Callable[[Runner], Analysis]] = {
    "colony": lambda runner: Analysis().with_movies([sample_movie(runner)]),
    "epidermis": lambda runner: Analysis().with_movies([epidermis(runner)]),
    "layered-circuit": lambda _: Analysis().with_circuit(layered_circuit()),
    "hidden-types": _build_hidden_types_sample,
}
