"""The decorator for numba functions, and a listener for their compilation."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba
from numba.core import event

COMPILING = "Compiling, which happens only on the first run after installation…"

# Sums may be reordered, which lets loops vectorise; NaN and infinity keep their meaning.
FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}


def jit[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    """Compile `function` on first use with a disk cache, single-threaded and GIL-free.

    Only a `Runner` runs code in parallel: a `parallel=True` function entered from two threads
    aborts the process under numba's workqueue layer.
    """
    compile_ = partial(
        numba.njit, function, nogil=True, fastmath=FASTMATH_FLAGS, error_model="numpy"
    )
    try:
        return cast(Kernel, compile_(cache=True))
    except RuntimeError:
        # Without a writable cache directory, as in some containers, each process compiles again.
        return cast(Kernel, compile_())


class CompilationListener(event.Listener):
    """Counts the compilations in progress in `depth`, and calls `on_first_start` once.

    Loading a function from numba's cache is not a compilation.
    """

    def __init__(self, on_first_start: Callable[[], object] | None = None) -> None:
        self.depth, self._on_first_start = 0, on_first_start

    def on_start(self, _: event.Event) -> None:
        if self._on_first_start:
            self._on_first_start()
        self._on_first_start = None
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth = max(0, self.depth - 1)
