"""The settings of a hazard fit."""

from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from napari_cellfate.common.settings import declare_option
from napari_cellfate.features.settings import FeatureSettings

ADJACENT_RADIUS = 1.5
"""The radius, in cell spacings, that holds a cell's adjacent cells."""
HYPOTHESIS_DEFAULTS = {"rings": 1, "link": "multiplicative"}
"""One disc needs no search over radii, so that the test and the interval concern one quantity.
Multiplied effects have the same fold change at all values of the confounders."""
EQUIVALENT_FEATURES = {"age": "state-age", "touching": "density", "nearest-neighbour": "density"}
"""For a hypothesis, the usual confounder that measures nearly the same, and would mask it."""


class HazardSettings(FeatureSettings):
    """The settings of `fit_hazard`: the event, the features, the link and the selection.

    Every field is a keyword parameter, described by `cellfate hazard --help`. An invalid value or
    combination raises `CellfateError`.
    """

    event: Literal["state", "division", "disappearance"] = declare_option(
        "state", "What happens: a change of state, or an event from the lineage"
    )
    from_state: str | None = declare_option(
        None, "The state that cells leave; inferred for two states", flag="from", label="from"
    )
    hypothesis: str | None = declare_option(
        None,
        "Test this one feature, without selection. The features are then its confounders, by "
        "default time, age, state-age, position and density. Neighbours default to the adjacent "
        "cells, and the link to multiplicative",
    )
    link: Literal["additive", "multiplicative"] = declare_option(
        "additive",
        "Effects add to the rate, or multiply it and give hazard ratios (link)",
        label="effects on the rate",
        advanced=True,
    )
    selection: bool = declare_option(
        True,
        "Select the features that matter. Without selection, exactly the named ones are fitted",
        label="search the features",
        advanced=True,
    )
    random_effects: Literal["auto", "none"] = declare_option(
        "auto",
        "Allow for unmeasured causes that nearby cells or relatives share, where the data show "
        "them",
        label="shared place and ancestry",
        advanced=True,
    )
    marker_delay: float | None = declare_option(
        None,
        "The mean time from a cell's decision to its marker; 0 means none. By default (auto) it is "
        "estimated where divisions identify it",
        unit="{time}",
        ge=0,
        advanced=True,
    )
    smooth: tuple[str, ...] | None = declare_option(
        None,
        "Features whose effect may be curved, or 'none'. By default time, age and "
        "state-age, and with selection density too",
        advanced=True,
    )
    per_frame_baseline: bool = declare_option(
        False, "One baseline for each movie and frame (multiplicative link)", advanced=True
    )
    competing: bool = declare_option(
        False, "Also fit the other fates of the same cells", label="competing fates", advanced=True
    )
    compare: bool = declare_option(
        False,
        "Also compare links and feature sets by held-out likelihood",
        label="compare models",
        advanced=True,
    )
    curves: tuple[str, ...] = declare_option(
        (), "Further features to draw the rate against", label="more rate curves", advanced=True
    )
    method: Literal["exact", "paper"] = declare_option(
        "exact",
        "The exact likelihood on all rows, or the procedure of Strasser et al. 2015",
        advanced=True,
    )
    resamples: int = declare_option(
        50, "Bootstrap resamples of the lineages", ge=10, le=5000, advanced=True
    )
    folds: int = declare_option(10, "Cross-validation folds", ge=3, le=20, advanced=True)
    inclusion: float | None = declare_option(
        None,
        "Also require that this fraction of the resamples select a feature; 0.9 in the paper's "
        "procedure",
        gt=0,
        le=1,
        advanced=True,
    )
    seed: int = declare_option(0, "The random seed", ge=0, advanced=True)

    @property
    def default_features(self) -> tuple[str, ...]:
        """The candidates that are fitted if `features` is None."""
        neighbours = ["recent-divisions", "recent-disappearances"]
        if self.event == "state":
            neighbours = [] if self.method == "paper" else ["state-neighbours"]
        from_state = self.event == "state" or self.from_state
        timer = ["state-age"] if from_state and self.method != "paper" else []
        usual = ("time", "age", *timer, "position", "density")
        if not self.hypothesis:
            return (*usual, *neighbours)
        masking = EQUIVALENT_FEATURES.get(_normalise_name(self.hypothesis))
        confounders = (name for name in usual if name != masking and not self.is_hypothesis(name))
        return (self.hypothesis, *confounders)

    @property
    def relative_ring_width(self) -> float:
        """The default `ring_width`, as a multiple of the spacing between cells."""
        is_one_disc = self.hypothesis and self.rings == 1
        return ADJACENT_RADIUS if is_one_disc else super().relative_ring_width

    def is_hypothesis(self, feature: str) -> bool:
        """Return whether `feature` is the `hypothesis`, in any letter case."""
        return _normalise_name(feature) == _normalise_name(self.hypothesis or "")

    @property
    def allows_hidden_causes(self) -> bool:
        """Whether the method fits random effects and a marker delay, which the paper's does not."""
        return self.method != "paper"

    def is_smooth(self, feature: str) -> bool:
        """Return whether a curve is requested for `feature`."""
        default = ("time", "age", "state-age", *(["density"] if self.selection else []))
        names = default if self.smooth is None else self.smooth
        return feature.casefold() in map(str.casefold, names)

    @model_validator(mode="before")
    @classmethod
    def _infer_link(cls, values: Any) -> Any:
        return {"link": "multiplicative", **values} if values.get("per_frame_baseline") else values

    @model_validator(mode="before")
    @classmethod
    def _apply_hypothesis(cls, values: Any) -> Any:
        if not isinstance(name := values.get("hypothesis"), str) or not name:
            return values
        if isinstance(features := values.get("features"), tuple | list) and features:
            others = (each for each in features if _normalise_name(each) != _normalise_name(name))
            values = {**values, "features": (name, *others)}
        link = {"link": "additive"} if values.get("method") == "paper" else {}
        return {**HYPOTHESIS_DEFAULTS, **link, **values, "selection": False}

    @field_validator("marker_delay", mode="before")
    @classmethod
    def _parse_auto(cls, value: Any) -> Any:
        return None if value == "auto" else value

    @model_validator(mode="after")
    def _check_link(self) -> Self:
        if self.per_frame_baseline and self.link != "multiplicative":
            raise ValueError("A baseline for each frame needs the multiplicative link.")
        if self.method == "paper" and self.link != "additive":
            raise ValueError("The paper's procedure has only the additive link.")
        if self.marker_delay and not (self.event == "state" and self.allows_hidden_causes):
            raise ValueError(
                "A marker delay applies only to a change of state, and not in the paper's "
                "procedure."
            )
        return self


def _normalise_name(feature: str) -> str:
    return str(feature).casefold().replace("_", "-")
