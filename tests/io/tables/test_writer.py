import json
import subprocess
import sys
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables.writer import format_json, write_table

FULL_DISK_SCRIPT = """
import gc, resource, signal, sys
import numpy as np, pandas as pd, xlsxwriter
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables.writer import write_table

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
for row_count in (3, 100, 20_000):
    try:
        write_table(pd.DataFrame({"a": np.arange(row_count) / 7}), sys.argv[1], True)
    except CellfateError as error:
        print(error)
    gc.collect()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on file size to set")
def test_a_workbook_on_a_full_disk_gives_one_message_and_keeps_the_old_file(tmp_path):
    (tmp_path / "t.xlsx").write_text("old")
    command = [sys.executable, "-B", "-c", FULL_DISK_SCRIPT, tmp_path / "t.xlsx"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.stdout.count("Could not save"), process.stderr) == (3, "")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_table_wider_than_a_worksheet_is_refused(tmp_path):
    with pytest.raises(CellfateError, match="16,385 columns"):
        write_table(pd.DataFrame(np.zeros((1, 16_385))), tmp_path / "t.xlsx")


def test_json_is_strict_ascii_and_takes_numpy_values():
    numbers = (np.float32("nan"), np.float64("inf"), np.int64(3), np.True_, 0.1 + 0.2)
    value = MappingProxyType({"µ": numbers, np.int64(2): np.array([np.nan]), "path": Path("a")})
    text = format_json(value)
    assert text.isascii()
    assert json.loads(text) == {"µ": [None, None, 3, True, 0.1 + 0.2], "2": [None], "path": "a"}
