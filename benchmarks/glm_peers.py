"""Times one Poisson lasso path in glum and in adelie. It runs in their own environment.

python glm_peers.py TABLE.npz STEPS REPEATS
"""

import json
import sys
import time

import adelie
import glum
import numpy as np

MIN_PENALTY_RATIO = 0.01


def main() -> None:
    table, steps, repeats = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    x, y = np.asfortranarray(table["x"], np.float64), table["y"].astype(np.float64)
    lasso = glum.GeneralizedLinearRegressor(
        family="poisson",
        l1_ratio=1,
        alpha_search=True,
        n_alphas=steps,
        min_alpha_ratio=MIN_PENALTY_RATIO,
        # With rare events the default of 1e-4 is met before any weight has moved.
        gradient_tol=1e-6,
    )
    paths = {
        "glum": lambda: lasso.fit(x, y),
        "adelie": lambda: adelie.grpnet(
            x,
            adelie.glm.poisson(y),
            lmda_path_size=steps,
            min_ratio=MIN_PENALTY_RATIO,
            early_exit=False,
            progress_bar=False,
        ),
    }
    seconds = dict.fromkeys(paths, np.inf)
    for name, path in paths.items():
        for _ in range(repeats):
            start = time.perf_counter()
            path()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
