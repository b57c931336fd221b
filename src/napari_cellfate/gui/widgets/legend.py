"""The legend of the cells' colours."""

import html
from typing import Any, Protocol

import numpy as np
from matplotlib.colors import to_hex
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_cellfate.common.number_format import format_limits
from napari_cellfate.common.palette import DECISION
from napari_cellfate.gui.colouring import (
    DECISION_LABEL,
    FIRST,
    MAX_LEGEND_NAMES,
    MISSING,
    Colouring,
)

SCALE_STEPS = 24


class ColouringSource(Protocol):
    colouring: Colouring | None
    colouring_changed: Any


class Legend(QLabel):
    """A label that shows the colouring of `source`: the session, or a circuit's view."""

    def __init__(self, source: ColouringSource) -> None:
        super().__init__()
        self._source = source
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setWordWrap(True)
        self.setMinimumWidth(1)
        source.colouring_changed.connect(self._refresh_text)
        self._refresh_text()

    def _refresh_text(self) -> None:
        colouring = self._source.colouring
        self.setText("" if colouring is None else _format_legend(colouring))


def _format_legend(colouring: Colouring) -> str:
    def format_swatch(code: int, spaces: int) -> str:
        colour = to_hex(tuple(colouring.colours[code]))
        return f'<span style="background-color: {colour}">{"&nbsp;" * spaces}</span>'

    if colouring.limits:
        codes = np.linspace(FIRST, len(colouring.colours) - 1, SCALE_STEPS).astype(int)
        low, high = format_limits(*colouring.limits)
        parts = [f"{low}&nbsp;{''.join(format_swatch(code, 1) for code in codes)}&nbsp;{high}"]
    else:
        shown = enumerate(colouring.names[:MAX_LEGEND_NAMES], FIRST)
        parts = [f"{format_swatch(code, 3)}&nbsp;{html.escape(name)}" for code, name in shown]
        if len(colouring.names) > MAX_LEGEND_NAMES:
            parts.append(f"and {len(colouring.names) - MAX_LEGEND_NAMES:,} more")
    parts.append(f"{format_swatch(MISSING, 3)}&nbsp;no&nbsp;value")
    if colouring.decisions is not None:
        label = DECISION_LABEL.replace(" ", "&nbsp;")
        parts.append(f'<span style="color: {DECISION}">▲</span>&nbsp;{label}')
    return f"{html.escape(colouring.title)}: &nbsp;" + " &nbsp; ".join(parts)
