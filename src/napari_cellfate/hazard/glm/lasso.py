"""An active-set lasso solver for a quadratic loss.

Nested disc counts are strongly correlated, so coordinate descent would converge slowly.
"""

import math

import numpy as np

from napari_cellfate.common.jit import jit


@jit
def solve_lasso_path(
    hessian: np.ndarray,
    moment: np.ndarray,
    factors: np.ndarray,
    strengths: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Minimise ½ wᵀ H w − momentᵀ w + strength × Σ factors |w| for each of `strengths`.

    Returns shape (strengths, columns). A factor of 0 leaves a column unpenalised, and an infinite
    factor excludes it. `start` is the initial w.
    """
    p = len(moment)
    path, w = np.zeros((len(strengths), p)), np.zeros(p)
    active, sign, is_active = np.empty(p, np.int64), np.zeros(p), np.zeros(p, np.bool_)
    lower, target = np.empty((p, p)), np.empty(p)
    n = factored = 0
    for j in range(p):
        if factors[j] == 0 or (start[j] != 0 and factors[j] < np.inf):
            active[n], is_active[j], w[j], sign[j] = j, True, start[j], np.sign(start[j])
            n += 1
    for step in range(len(strengths)):
        strength = strengths[step]
        for _ in range(20 * p):
            _extend_cholesky(hessian, active, factored, n, lower)
            factored = n
            for a in range(n):
                j = active[a]
                target[a] = moment[j] - strength * factors[j] * sign[j]
            _solve_cholesky(lower, n, target)

            # Move towards that solution, but only as far as the first weight that reaches zero.
            step_length, leaving = 1.0, -1
            for a in range(n):
                j = active[a]
                if (
                    factors[j] > 0
                    and target[a] * sign[j] < 0
                    and w[j] / (w[j] - target[a]) < step_length
                ):
                    step_length, leaving = w[j] / (w[j] - target[a]), a
            for a in range(n):
                w[active[a]] += step_length * (target[a] - w[active[a]])
            if leaving >= 0:
                w[active[leaving]], is_active[active[leaving]] = 0.0, False
                n, factored = n - 1, leaving
                for a in range(leaving, n):
                    active[a] = active[a + 1]
                continue

            entering, max_violation = -1, 1e-9
            for j in range(p):
                if not is_active[j] and factors[j] < np.inf:
                    gradient = moment[j]
                    for k in range(p):
                        gradient -= hessian[j, k] * w[k]
                    violation = (abs(gradient) - strength * factors[j]) / math.sqrt(hessian[j, j])
                    if violation > max_violation:
                        entering, max_violation, sign[j] = j, violation, np.sign(gradient)
            if entering < 0:
                break
            active[n], is_active[entering] = entering, True
            n += 1
        for j in range(p):
            path[step, j] = w[j]
    return path


@jit
def _extend_cholesky(
    hessian: np.ndarray, active: np.ndarray, first_row: int, n: int, lower: np.ndarray
) -> None:
    """Compute rows `first_row` to `n` of `lower`, the Cholesky factor of the active columns."""
    for a in range(first_row, n):
        for b in range(a + 1):
            value = hessian[active[a], active[b]]
            for k in range(b):
                value -= lower[a, k] * lower[b, k]
            if b < a:
                lower[a, b] = value / lower[b, b]
            else:
                lower[a, a] = math.sqrt(max(value, 1e-12 * hessian[active[a], active[a]] + 1e-12))


@jit
def _solve_cholesky(lower: np.ndarray, n: int, values: np.ndarray) -> None:
    """Solve L Lᵀ x = `values` in place, where L is the leading `n` × `n` block of `lower`."""
    for a in range(n):
        value = values[a]
        for k in range(a):
            value -= lower[a, k] * values[k]
        values[a] = value / lower[a, a]
    for a in range(n - 1, -1, -1):
        value = values[a] / lower[a, a]
        values[a] = value
        for k in range(a):
            values[k] -= lower[a, k] * value
