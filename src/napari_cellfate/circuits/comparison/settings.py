"""Which models are compared, and on how many splits."""

from pydantic import field_validator

from napari_cellfate.common.errors import format_list
from napari_cellfate.common.settings import Settings, declare_option

MODELS = {
    "distance": "logistic regression on a piecewise linear function of physical distance",
    "degree": "the same, with the logarithms of both cells' numbers of other partners",
    "svd": "a truncated singular value decomposition, with its rank chosen by validation",
    "blocks-no-distance": "the infinite block model without distance, from two chains",
    "blocks": "the distance-dependent infinite block model, from two chains",
    "latent-distance": "the classic latent distance model, without per-cell terms or positions",
    "latent-triplet": "a latent kernel model fitted to triplets",
    "latent": "a latent kernel model, with its kernel and dimensions chosen by validation",
}


class CompareSettings(Settings):
    """Settings of `compare_models`."""

    models: tuple[str, ...] = declare_option(
        (), f"The models to compare, by default all: {', '.join(MODELS)}"
    )
    splits: int = declare_option(
        5, "How often to draw held-out pairs and refit every model", ge=2, le=100
    )
    holdout: float = declare_option(
        0.1,
        "The share of pairs on which the models are scored",
        label="Held-out share",
        advanced=True,
        gt=0,
        le=0.5,
    )
    seed: int = declare_option(0, "The same seed gives the same result", advanced=True, ge=0)

    @field_validator("models")
    @classmethod
    def _validate_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        requested = {name.casefold() for name in names}
        if requested - set(MODELS):
            raise ValueError(f"choose from {format_list(MODELS)}")
        return tuple(name for name in MODELS if name in requested)
