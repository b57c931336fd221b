"""The latent kernel model's settings."""

from typing import Literal

from napari_cellfate.common.settings import Settings, declare_option

MAX_DIMENSIONS = 64


class EmbedSettings(Settings):
    """Settings of `fit_embedding`."""

    kernel: Literal[
        "auto",
        "distance",
        "gaussian",
        "rational-quadratic",
        "student",
        "shell",
        "asymmetric",
        "product",
    ] = declare_option(
        "auto",
        "How two cells' points give their link. With auto, validation chooses between "
        "student, where like links to like, and product, where unlike cells may too",
    )
    dimensions: int | None = declare_option(
        None,
        "The axes of the latent space; by default chosen by validation",
        ge=1,
        le=MAX_DIMENSIONS,
    )
    distance: bool = declare_option(
        True, "Use the cells' physical positions as well", label="Use positions"
    )
    spaces: Literal["auto", "one", "two"] = declare_option(
        "auto",
        "One point for each cell, or a sending and a receiving point. With auto, two if a "
        "relation has a direction",
        advanced=True,
    )
    loss: Literal["likelihood", "triplet"] = declare_option(
        "likelihood",
        "Fit whether each pair is linked, or the ranking of each cell's partners by weight",
        advanced=True,
    )
    cell_terms: bool = declare_option(
        True,
        "Give each cell its own readiness to link, so that its point shows only with whom",
        label="Per-cell terms",
        advanced=True,
    )
    regularisation: float | None = declare_option(
        None,
        "How strongly points are drawn together; by default chosen by validation",
        ge=0.001,
        le=1000,
        advanced=True,
    )
    shared_partners: bool = declare_option(
        True,
        "Let predictions also use how many partners two cells share; the points do not change",
        advanced=True,
    )
    steps: int | None = declare_option(
        None,
        "How long each of two runs averages over embeddings, under the likelihood loss; by "
        "default 200 to 1,000, with more for a smaller circuit",
        ge=10,
        le=100_000,
        advanced=True,
    )
    seed: int = declare_option(0, "The same seed gives the same result", ge=0, advanced=True)
