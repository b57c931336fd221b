"""The constants of the latent model's optimiser."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OptimiserConfig:
    """Each value is empirical; its docstring gives the constraint that sets its magnitude."""

    likelihood_steps: int = 60
    """Adam steps before sampling; they need only reach the region of a mode."""
    triplet_steps: int = 150
    """Adam steps under the triplet loss, which is noisier and is not followed by sampling."""
    learning_rate: float = 0.15
    """For points, per-cell terms and the distance curve, which are all of order 1."""
    matrix_rate: float = 0.004
    """For A. It is small because each entry changes the log odds of every pair."""
    rotation_rate: float = 0.04
    """For A under a distance kernel, where `likelihood_steps` must allow a full rotation."""
    gain_rate: float = 0.05
    """For a relation's gain, which scales all of its log odds."""
    momentum: float = 0.9
    """Of the Langevin dynamics: the velocity decorrelates in about 10 steps."""
    max_step: float = 0.4
    """In units of inverse curvature; it bounds the discretisation error of the dynamics."""
    max_step_curvature: float = 2.0
    """About half of 2 (1 + momentum), the step × curvature at which the dynamics diverge."""
    probe_interval: int = 20
    """Steps between curvature estimates, each of which costs two gradients."""
    initial_probes: int = 5
    """Probes in the first curvature estimate, and the memory of its running mean."""
    prior_cell_count: int = 100
    """Pseudo-observations of the initial covariance, which stabilise it in a small circuit."""
    matrix_penalty: float = 30.0
    """Prior precision of A (SD 0.18); otherwise A could grow to undo the regularisation."""
    gain_penalty: float = 30.0
    """Prior precision of a gain, for the same reason."""
    curve_penalty: float = 0.3
    """Prior precision of the distance curve; it matters only at knots without links."""
    trend_fraction: float = 0.95
    """The unpenalised fraction of a spatial trend; below 1, so that the prior is proper."""
    cells_per_trend: int = 25
    """Minimum cells per trend polynomial, so that trends cannot fit single cells."""
    max_trend_degree: int = 7
    """It bounds the cost of the trend basis, which has 120 columns in three dimensions."""
    burn_in_fraction: float = 0.2
    """The initial steps that are discarded while the prior covariance converges."""
    max_draws: int = 40
    """Draws kept per run; the cost of each prediction is proportional to it."""
    max_stored_values: int = 6_000_000
    """Values in all draws of a run, which limits them to 24 MB."""


CONFIG = OptimiserConfig()
