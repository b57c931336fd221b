"""Format numbers for sentences, legends and labels."""

import math

import numpy as np

MIN_POSITIONAL, MAX_POSITIONAL = 1e-6, 1e15
"""Magnitudes outside this range are written with a power of ten."""
MAX_DIGITS = 15
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def format_number(value: float, unit: str = "", *, digits: int = 3) -> str:
    """Format `value` as in "39,080", "0.00475 per h" or "−2.5 × 10⁻⁹".

    The fraction is rounded to `digits` significant digits, without trailing zeros. Digits before
    the decimal point are always kept. NaN gives a dash, without `unit`.
    """
    if math.isnan(value):
        return "–"
    magnitude = abs(float(value))
    if math.isinf(magnitude):
        text = "∞"
    elif magnitude and not MIN_POSITIONAL <= magnitude < MAX_POSITIONAL:
        mantissa, exponent = f"{magnitude:.{digits - 1}e}".split("e")
        power = str(int(exponent)).translate(_SUPERSCRIPTS)
        text = f"{format_number(float(mantissa), digits=digits)} × 10{power}"
    else:
        precision = max(digits, len(str(int(magnitude))))
        positional = np.format_float_positional(magnitude, precision, fractional=False, trim="-")
        integer, point, fraction = positional.partition(".")
        text = f"{int(integer):,}{point}{fraction}"
    return f"{'−' if value < 0 else ''}{text} {unit}".rstrip()


def format_limits(low: float, high: float) -> tuple[str, str]:
    """Format both ends of a range, with enough digits to resolve a tenth of its width."""
    width = high - low
    relative_size = max(abs(low), abs(high)) / width if 0 < width < math.inf else 1
    digits = min(max(3, math.ceil(math.log10(relative_size)) + 2), MAX_DIGITS)
    return format_number(low, digits=digits), format_number(high, digits=digits)


def format_tick(value: float) -> str:
    """Format an axis tick in full, without the rounding error of its computation."""
    return format_number(round(value, MAX_DIGITS - 1), digits=10)
