import pandas as pd
import pytest

from napari_cellfate.common.missing import is_missing


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["G1", "?", " N/A", "-", "#DIV/0!", "none"], ["?", " N/A", "-", "#DIV/0!"]),
        (["+", "-", "?"], ["?"]),
        (["GFP+", "-"], []),
        (["GFP+", "GFP-", "-"], ["-"]),
        (["none", "1", "10"], []),
        (["None", "0", "1"], ["None"]),
        (["None", "GFP"], []),
        (["none", *map(str, range(20))], ["none"]),
    ],
)
def test_tokens_depend_on_the_other_values(values, expected):
    column = pd.Series(values)
    assert column[is_missing(column)].tolist() == expected
