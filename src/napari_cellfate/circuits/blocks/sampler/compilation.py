"""Decorators for the numba functions that only other numba functions call.

They get no Python wrapper, whose code to unpack a `Graph` or a `State` takes longer to compile than
most of these functions do. Called from Python, they run uncompiled.
"""

from collections.abc import Callable
from typing import Any, cast

from numba.extending import register_jitable

from napari_cellfate.common.jit import FASTMATH_FLAGS

OPTIONS = {"fastmath": FASTMATH_FLAGS, "error_model": "numpy"}


def compile_callee[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    """Compile `function` as part of each numba function that calls it."""
    return cast(Kernel, register_jitable(**OPTIONS)(function))


def compile_borrowing_callee[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    """Compile `function` as `compile_callee` does, without reference counting of arrays.

    `function` must neither allocate nor return an array.
    """
    return cast(Kernel, register_jitable(_nrt=False, **OPTIONS)(function))
