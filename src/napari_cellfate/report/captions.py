"""How to read the figures of a hazard fit, for a reader who has only the report."""

HAZARD_CAPTIONS = {
    "Ranked effects": (
        "Each row shows how many times the rate changes over the range below the feature's name, "
        "adjusted for the other features. An arrowhead marks an interval that extends further."
    ),
    "Interaction kernel": "The effect of one neighbour on the rate, by its distance from the cell.",
    "Response curve": "The effect of the feature on the rate, adjusted for the other features.",
    "Counted rate": (
        "The points are events divided by the time at risk, and the line is the model's rate for "
        "the same cells. They are not adjusted: a trend here can come from another feature."
    ),
    "Other thresholds": "The effect when the states are called at lower and higher thresholds.",
    "Sources of variation": "How the variance of the log rate divides between its sources.",
    "Cumulative incidence": "The estimated fraction of the cells that have had each fate.",
    "Calibration": "If the model fits well, the observed counts lie near the diagonal.",
    "Sisters": (
        "More second events than expected mean that sisters share a cause that the model lacks."
    ),
    "Regularisation path": (
        "A lasso adds features as its penalty falls, and the lower plot shows its error on "
        "held-out lineages. The evidence does not depend on this figure."
    ),
    "Inclusion": "How often a lasso selects each feature when the lineages are resampled.",
}


def get_caption(kind: str, title: str) -> str:
    """Return the explanation of the figure `title` of a result of `kind`, or an empty string."""
    return HAZARD_CAPTIONS.get(title.partition(":")[0], "") if kind == "hazard" else ""
