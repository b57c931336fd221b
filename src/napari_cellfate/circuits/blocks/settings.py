"""The block model's settings."""

from typing import Literal

from napari_cellfate.common.settings import Settings, declare_option

MAX_TYPES = 5000
MAX_TRAITS = 100
Likelihood = Literal["auto", "ceiling", "logistic", "poisson", "negative-binomial"]


class BlockSettings(Settings):
    """Settings of `fit_blocks`."""

    depth: str | None = declare_option(
        None, "The cells' column with a soma depth that depends on type", label="Soma depth"
    )
    traits: tuple[str, ...] = declare_option(
        (),
        "The cells' columns with other numbers that depend on type, such as morphology or "
        "expression",
        label="Other traits",
        max_length=MAX_TRAITS,
    )
    known: str | None = declare_option(
        None,
        "The cells' column with types that are fixed for some cells. Each other cell gets one of "
        "these or a new type",
        label="Fixed types",
    )
    side: str | None = declare_option(
        None, "The cells' column with left or right, so that mirror-image cells share a type"
    )
    distance: bool = declare_option(
        True, "Let the probability of a link fall with distance", label="Use distance"
    )
    holdout: float = declare_option(
        0.0,
        "The fraction of pairs to hide from the fit, to score how well it predicts links",
        label="Held-out fraction",
        ge=0,
        le=0.5,
    )
    types: int | None = declare_option(
        None,
        "The most types there can be (the finite model); otherwise the data decide",
        label="At most",
        unit="types",
        advanced=True,
        ge=1,
        le=MAX_TYPES,
    )
    likelihood: Likelihood = declare_option(
        "auto",
        "What each pair of types has of its own. ceiling: a reach and a highest link probability; "
        "logistic: a reach and a steepness; poisson and negative-binomial: a reach and a rate of "
        "counts. auto chooses between ceiling and a Poisson likelihood with propensities, and for "
        "a time-lapse's contacts is quasi-Poisson",
        advanced=True,
    )
    propensities: bool = declare_option(
        True,
        "Under the auto likelihood, give each cell its own sending and receiving propensity, so "
        "that no type is split by degree",
        label="Per-cell propensities",
        advanced=True,
    )
    weights: bool = declare_option(
        True,
        "Under the auto likelihood, use a relation's weights where they separate the types better "
        "than the presence of links does",
        label="Use weights",
        advanced=True,
    )
    geometry: bool = declare_option(
        True,
        "Learn which directions govern links and which mark type, instead of using the Euclidean "
        "distance in all axes",
        label="Learn the geometry",
        advanced=True,
    )
    layout: bool = declare_option(
        True,
        "If there are no positions, or they do not predict links, infer a layout from the links "
        "and use it if held-out links favour it",
        label="Infer a layout",
        advanced=True,
    )
    arbours: bool = declare_option(
        True,
        "Let each cell's arbour be centred some way from its position, as far as the links suggest",
        label="Off-centre arbours",
        advanced=True,
    )
    synapse_weight: float = declare_option(
        10.0,
        "The most independent observations that one cell's synapse depths count as",
        unit="synapses",
        advanced=True,
        gt=0,
    )
    sampler: Literal["auto", "exact", "sparse"] = declare_option(
        "auto",
        "exact gives each pair of types its own distance curve; sparse shares one curve, and "
        "scales to whole brains. auto chooses by the numbers of cells and types",
        advanced=True,
    )
    chains: int = declare_option(6, "Independent runs of the sampler", advanced=True, ge=1, le=256)
    iterations: int = declare_option(
        128,
        "Of each chain; the first half is discarded",
        unit="per chain",
        advanced=True,
        ge=4,
        le=1_000_000,
    )
    temperature: float = declare_option(
        1.0,
        "Anneal from this temperature during the first quarter of each chain; 1 is no annealing",
        label="Anneal from",
        advanced=True,
        ge=1,
    )
    split_merge: bool = declare_option(
        True, "Propose to split and to merge whole types", label="Split and merge", advanced=True
    )
    seed: int = declare_option(0, "The same seed gives the same result", advanced=True, ge=0)
