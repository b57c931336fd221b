"""The links that a user can choose, keyed by the values of `HazardSettings.link`."""

from napari_cellfate.hazard.glm.links.additive import AdditiveLink
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.glm.links.multiplicative import MultiplicativeLink

LINKS: dict[str, Link] = {"additive": AdditiveLink(), "multiplicative": MultiplicativeLink()}
