"""The interface of a link, whose row methods are callable from Python and from jitted code.

With exposure e, P(event) = 1 − exp(−μ), where μ is e times the relative rate at η.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, ClassVar

import numpy as np
from numba import types
from numba.extending import NativeValue, models, overload_method, register_model, unbox

from napari_cellfate.common.jit import FASTMATH_FLAGS, jit


class Link(ABC):
    """A stateless link. numba compiles its row methods into each loop that receives it."""

    formula: ClassVar[str]
    """The rate λ, as written in the methods paragraph."""
    is_log_scale: ClassVar[bool] = False
    """Whether weights are log hazard ratios, rather than events per unit of time."""
    is_piecewise_linear: ClassVar[bool] = False
    """Whether a non-event costs e max(η, 0), which allows `AggregatedRows`."""
    null_predictor: ClassVar[float] = 0.0
    """The η from which fits start."""

    @abstractmethod
    def compute_relative_rate(self, eta: np.ndarray) -> np.ndarray:
        """Return the rate at `eta`, relative to the mean rate."""

    @abstractmethod
    def compute_loss(
        self, eta: float, exposure: float, event: bool, smoothing_width: float
    ) -> tuple[float, float, float]:
        """Return one row's negative log likelihood and its first two derivatives in `eta`."""

    @abstractmethod
    def compute_information(self, eta: float, exposure: float, event: bool) -> tuple[float, float]:
        """Return one row's Fisher information and score, for the quadratic approximation."""

    def compute_held_out_loss(self, eta: float, exposure: float, event: bool) -> float:
        """Return the finite loss of one row that was not in the training set."""
        return self.compute_loss(eta, exposure, event, 0.0)[0]

    def format_effect_unit(self, time_unit: str) -> str:
        """Return the unit of a weight, before any "per neighbour" or similar."""
        return "log hazard ratio" if self.is_log_scale else f"events per {time_unit}"

    @cached_property
    def _numba_type_(self) -> _LinkType:
        return _LinkType(type(self))


@jit
def compute_bernoulli_loss(
    mu: float, slope: float, curvature: float, event: bool
) -> tuple[float, float, float]:
    """Return the exact loss and its derivatives, from `mu` and its two derivatives in η."""
    if not event:
        return mu, slope, curvature
    if mu <= 0:
        return np.inf, 0.0, 0.0
    probability = -math.expm1(-mu)
    odds = (1 - probability) / probability
    second_derivative = odds * (slope * slope / probability - curvature)
    return -math.log(probability), -odds * slope, max(second_derivative, 0.0)


class _LinkType(types.Opaque):
    """One numba type per `Link` class, so method calls are inlined and the code can be cached."""

    def __init__(self, link_class: type[Link]) -> None:
        self.link_class = link_class
        super().__init__(link_class.__name__)


@unbox(_LinkType)
def _convert_link(link_type: _LinkType, link: Any, unboxer: Any) -> NativeValue:
    """Pass a null pointer, since a link has no state beyond its type."""
    return NativeValue(unboxer.context.get_dummy_value())


def _register_row_method(name: str) -> None:
    """Make the method `name` of every link callable from jitted code."""

    @wraps(getattr(Link, name), updated=())  # numba binds the arguments by this signature.
    def get_method(self: _LinkType, *arguments: Any) -> Callable[..., Any]:
        return getattr(self.link_class, name)

    options = {"fastmath": FASTMATH_FLAGS, "error_model": "numpy"}
    overload_method(_LinkType, name, jit_options=options, strict=False)(get_method)


register_model(_LinkType)(models.OpaqueModel)
for _name in ("compute_loss", "compute_information", "compute_held_out_loss"):
    _register_row_method(_name)
