"""The overlap of the spatial field and the inherited factor.

Relatives lie near each other, so either component can absorb part of the other. Factorising them
separately would charge twice for that part, and so favour a neighbour feature over the field.
Eliminating the tree exactly would destroy the field's band. Instead, the field is factorised with
the weights that the tree leaves, which is exact where the field is constant across a lineage.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from napari_cellfate.hazard.hidden.component import Component, Factorisation
from napari_cellfate.hazard.hidden.inherited_factor import InheritedFactor
from napari_cellfate.hazard.hidden.spatial_field import SpatialField

type Hyperparameters = Mapping[Component, np.ndarray]


def get_exact_component(components: Collection[Component]) -> Component:
    """Return the one of `components` that `factorise_components` factorises exactly."""
    return max(components, key=lambda component: isinstance(component, InheritedFactor))


def factorise_components(
    hyperparameters: Hyperparameters, weights: np.ndarray
) -> dict[Component, Factorisation]:
    """Factorise each component, such that their log determinants sum to about the joint one.

    The variances and traces are the exact derivatives of that sum.
    """

    def factorise_component(component: Component, weights: np.ndarray) -> Factorisation:
        coefficients = component.compute_prior(hyperparameters[component])[0]
        return component.factorise_posterior(coefficients, weights)

    field = next((c for c in hyperparameters if isinstance(c, SpatialField)), None)
    tree = next((c for c in hyperparameters if isinstance(c, InheritedFactor)), None)
    if field is None or tree is None:
        return {c: factorise_component(c, weights) for c in hyperparameters}
    inherited = factorise_component(tree, weights)
    overlap, overlap_slope = field.compute_kin_correlation(hyperparameters[field][1])
    # The fraction of a uniform change in the log rate that each cell's factor would absorb.
    absorbed = inherited.solve((tree.transpose @ weights)[:, None])[:, 0]
    by_segment = absorbed[tree.cell]
    remaining = np.maximum(1 - overlap * by_segment, 0)
    spatial = factorise_component(field, weights * remaining)
    leverage = weights * spatial.variances
    response = overlap * inherited.solve((tree.transpose @ leverage)[:, None])[:, 0]
    traces = inherited.traces + [response @ (matrix @ absorbed) for matrix in tree.basis]
    variances = remaining * spatial.variances - (1 - by_segment) * response[tree.cell]
    shape_gradient = overlap_slope * (leverage @ by_segment) / 2
    return {
        field: replace(spatial, variances=variances, shape_gradient=shape_gradient),
        tree: replace(inherited, traces=traces),
    }
