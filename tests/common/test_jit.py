import runpy
import sys

import pytest

SOURCE = """
from napari_cellfate.common.jit import jit

@jit
def double_value(x):
    return 2 * x
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cache directory is found differently")
@pytest.mark.parametrize("writable", [True, False])
def test_a_read_only_installation_compiles(tmp_path, monkeypatch, writable):
    # A file where a directory is expected blocks writes even from root.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "module.py").write_text(SOURCE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ("cache" if writable else "__pycache__")))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    assert runpy.run_path(str(tmp_path / "module.py"))["double_value"](4) == 8
    assert bool(list(tmp_path.rglob("*.nbi"))) == writable
