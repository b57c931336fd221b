"""Preconditioned conjugate gradients for many right-hand sides at once, which SciPy lacks."""

from collections.abc import Callable

import numpy as np

MAX_STEPS = 60

type Operator = Callable[[np.ndarray], np.ndarray]


def solve_conjugate_gradients(
    multiply: Operator, precondition: Operator, targets: np.ndarray, tolerance: float
) -> np.ndarray:
    """Solve A x = `targets`, of shape (unknowns, columns), where `multiply` applies A.

    `tolerance` is the squared norm of the preconditioned residual, relative to that of `targets`.
    """
    residual = targets.astype(float)
    solution, direction = np.zeros((2, *residual.shape))
    previous, initial = np.inf, None
    for _ in range(MAX_STEPS):
        step = precondition(residual)
        size = np.einsum("ij,ij->j", residual, step) + 1e-300
        initial = size if initial is None else initial
        if (size <= tolerance * initial + 1e-12).all():
            break
        direction = step + size / previous * direction
        product = multiply(direction)
        length = size / (np.einsum("ij,ij->j", direction, product) + 1e-300)
        solution += length * direction
        residual -= length * product
        previous = size
    return solution
