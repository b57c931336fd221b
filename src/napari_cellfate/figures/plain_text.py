"""Draw users' names as literal text, in any script, whatever Matplotlib's settings are."""

import threading
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import LogFormatter, LogFormatterMathtext, NullFormatter

FALLBACK_FONTS = (
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),  # Windows
    *("PingFang SC", "Hiragino Sans GB", "Apple SD Gothic Neo", "Arial Unicode MS"),  # macOS
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei"),  # Linux
    "Last Resort High-Efficiency",  # Matplotlib's placeholder glyphs for every other character
)
"""Fonts for the characters that DejaVu Sans lacks. Those that are installed are tried in order."""
RC_LOCK = threading.RLock()
"""`rcParams` is global to the process, and reports are drawn off the GUI thread."""


def draw_with_plain_text(drawing: Callable[[Figure], None], figure: Figure) -> None:
    """Call `drawing(figure)` with formula parsing off and fallback fonts on, also for repaints."""
    installed = fontManager.get_font_names()
    with RC_LOCK:
        families = [*mpl.rcParams["font.family"], *(f for f in FALLBACK_FONTS if f in installed)]
        parameters: dict[Any, Any] = {
            "text.parse_math": False,
            "text.usetex": False,
            "font.family": list(dict.fromkeys(families)),
        }
        with mpl.rc_context(parameters):
            drawing(figure)
            for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
                # Matplotlib's own labels on a logarithmic axis are formulae.
                if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                    axis.set_major_formatter(_DecimalLogFormatter())
                if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                    is_log = axis.get_scale() == "log"
                    axis.set_minor_formatter(_DecimalLogFormatter() if is_log else NullFormatter())
                # A tick reads `rcParams` when it is created, which is otherwise at the repaint.
                axis.get_major_ticks(max(1, len(axis.get_majorticklocs())))
                axis.get_minor_ticks(1)


class _DecimalLogFormatter(LogFormatter):
    """Labels the same ticks as `LogFormatter`, as 0.01, 1 and 100."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{x:g}") if super().__call__(x, pos) else ""
