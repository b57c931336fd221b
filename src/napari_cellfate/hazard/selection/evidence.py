"""The grade of the evidence for each feature, from adjusted tests under every link.

No step is random, and the links are treated alike, so a grade depends on neither the seed nor,
beyond the random effects' hyperparameters, the chosen link. An interaction is the exception.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.selection.feature_tests import FeatureTests
from napari_cellfate.hazard.selection.full_model import FullModel
from napari_cellfate.hazard.selection.rate_multipliers import fit_other_links

STRONG_SCORE, LINK_SCORE, BORDERLINE_SCORE = 3.29, 2.58, 1.96
"""Normal scores of the two-sided levels 0.001, 0.01 and 0.05."""

type Grade = Literal["strong", "borderline", "none"]
type Doubt = Literal["", "weak", "link", "other features", "random effects", "inclusion"]


@dataclass(frozen=True)
class Evidence:
    grade: Grade
    doubt: Doubt = ""
    """Why a borderline feature is not strong."""
    score: float = np.nan
    """The geometric mean over the links of the adjusted test's normal score."""
    margin: float = np.nan
    """The least amount by which a test exceeds its threshold; negative unless all are passed."""


def grade_features(design: Design, full_model: FullModel, runner: Runner) -> list[Evidence]:
    """Grade each of `design.features`."""
    runner.report("Weighing the evidence")
    others = full_model.other_links
    if others is None:
        others = tuple(fit_other_links(design, runner)) if full_model.estimable.any() else ()
    results = [_score_features(d, model, runner) for d, model in [(design, full_model), *others]]
    neighbour_features = {kernel.feature for kernel in design.kernels}
    grades = []
    for index, scores in enumerate(np.transpose(results, (2, 1, 0))):
        if design.main_effects[index].any():
            # Effects that add under one link interact under the other, so only the chosen counts.
            scores = scores[:, :1]
        # Neighbour counts correlate with time and with each other, so their test is stricter.
        is_neighbour = design.features[index] in neighbour_features
        evidence = _grade_scores(
            scores[0], scores[1], LINK_SCORE if is_neighbour else BORDERLINE_SCORE
        )
        profile = (
            np.nan if full_model.profile_scores is None else float(full_model.profile_scores[index])
        )
        margin = float(np.fmin(evidence.margin, profile - STRONG_SCORE))
        if profile < STRONG_SCORE:
            evidence = (
                Evidence("borderline", "random effects", profile)
                if profile >= BORDERLINE_SCORE
                else Evidence("none", "", profile)
            )
        grades.append(replace(evidence, margin=margin))
    return grades


def _score_features(design: Design, full_model: FullModel, runner: Runner) -> np.ndarray:
    """Return the (2, features) scores given all other features, and given the supported ones."""
    tests = FeatureTests(design, full_model.theta, full_model.quadratic, runner)
    scores = tests.compute_scores(full_model.estimable)
    if not design.settings.selection:
        return np.array([scores, scores])
    return np.array([scores, tests.eliminate_features(full_model.estimable, scores)])


def _grade_scores(
    given_all: np.ndarray, given_supported: np.ndarray, min_given_all: float
) -> Evidence:
    """Grade one feature from its scores under each link, given all or the supported features."""
    score, score_given_all = (float(s.prod() ** (1 / len(s))) for s in (given_supported, given_all))
    worst_link = float(given_supported.min())
    margin = min(score - STRONG_SCORE, worst_link - LINK_SCORE, score_given_all - min_given_all)
    if given_supported.max() >= STRONG_SCORE and worst_link < LINK_SCORE:
        return Evidence("borderline", "link", score, margin)
    if score < BORDERLINE_SCORE:
        return Evidence("none", "", score, margin)
    if score < STRONG_SCORE:
        return Evidence("borderline", "weak", score, margin)
    if score_given_all < min_given_all:
        return Evidence("borderline", "other features", score, margin)
    return Evidence("strong", "", score, margin)
