import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_cellfate.common.number_format import format_limits, format_number


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3.908e4, "39,080"),
        (1234567.8, "1,234,568"),
        (999.96, "1,000"),
        (12.345, "12.3"),
        (-0.004749, "−0.00475"),
        (0.00002, "0.00002"),
        (-0.0, "0"),
        (7, "7"),
        (-2.5e-9, "−2.5 × 10⁻⁹"),
        (1e20, "1 × 10²⁰"),
        (math.inf, "∞"),
        (math.nan, "–"),
    ],
)
def test_numbers_are_formatted_without_e_notation(value, expected):
    assert format_number(value) == expected


def test_unit_digits_and_limits():
    assert format_number(21.654, "µm", digits=4) == "21.65 µm"
    assert format_limits(0.01234, 39080.2) == ("0.0123", "39,080")
    assert format_limits(1000.12, 1000.47) == ("1,000.12", "1,000.47")


@given(st.floats(1e-6, 1e14), st.sampled_from([1, -1]))
def test_formatted_numbers_parse_to_within_rounding_error(magnitude, sign):
    text = format_number(sign * magnitude).replace(",", "").replace("−", "-")
    assert float(text) == pytest.approx(sign * magnitude, rel=0.0051)
