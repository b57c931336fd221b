"""The latent kernels. To add one, declare it here and name it in `EmbedSettings.kernel`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

type Profile = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | float]]
SHELL_RADIUS = 2.0
SMOOTHING = 0.01


@dataclass(frozen=True)
class LatentKernel:
    """k(x, y) as a function of one number u: the squared distance, or the inner product."""

    formula: str
    """For the methods paragraph, with d the distance between x and y."""
    profile: Profile
    """Maps u to log k and its derivative with respect to u."""
    product: bool = False
    mapped: bool = False
    """Whether y first passes through a fitted matrix A, which makes the kernel asymmetric."""
    regularisations: tuple[float, ...] = (0.4, 1.5)
    """The candidate values for validation."""


def _evaluate_distance(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Smoothed, because d is not differentiable at u = 0.
    d = np.sqrt(u + SMOOTHING)
    return -2 * d, -1 / d


def _evaluate_gaussian(u: np.ndarray) -> tuple[np.ndarray, float]:
    return -0.5 * u, -0.5


def _evaluate_rational_quadratic(u: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    base = 1 + u / (2 * alpha)
    return -alpha * np.log(base), -0.5 / base


def _evaluate_shell(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    d = np.sqrt(u + SMOOTHING)
    return -2 * (d - SHELL_RADIUS) ** 2, 2 * (SHELL_RADIUS / d - 1)


def _evaluate_product(u: np.ndarray) -> tuple[np.ndarray, float]:
    return u, 1.0


_evaluate_student = partial(_evaluate_rational_quadratic, alpha=8)

LATENT_KERNELS = {
    "distance": LatentKernel("exp(−2d)", _evaluate_distance),
    "gaussian": LatentKernel("exp(−d²/2)", _evaluate_gaussian),
    "rational-quadratic": LatentKernel(
        "1/(1 + d²/2)", partial(_evaluate_rational_quadratic, alpha=1), regularisations=(0.05, 0.4)
    ),
    "student": LatentKernel("(1 + d²/16)⁻⁸", _evaluate_student),
    "shell": LatentKernel("exp(−2(d − 2)²)", _evaluate_shell),
    "asymmetric": LatentKernel("(1 + |x − Ay|²/16)⁻⁸", _evaluate_student, mapped=True),
    "product": LatentKernel(
        "exp(x·Ay)", _evaluate_product, product=True, mapped=True, regularisations=(3.0, 8.0)
    ),
}
