import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.datasets.epidermis import CREDIT, EPIDERMIS, Download, epidermis


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        http.address = f"http://127.0.0.1:{http.server_port}/lineage.npy"
        yield http
        http.shutdown()


def test_it_is_fetched_once_checked_and_explained_when_offline(tmp_path, server):
    table = np.ones((3, 10))
    table[:, [0, 2, 3]] = [[0, 0, 1], [1, 1, 2], [1, 1, 3]]
    np.save(tmp_path / "lineage.npy", table)
    digest = hashlib.sha256((tmp_path / "lineage.npy").read_bytes()).hexdigest()
    fetch = partial(epidermis, source=Download(server.address, digest))
    assert fetch(cache=tmp_path / "cache").notes == (CREDIT,)
    with pytest.raises(CellfateError, match="damaged"):
        epidermis(cache=tmp_path / "other", source=Download(server.address, "0" * 64))
    server.shutdown()
    server.server_close()
    assert fetch(cache=tmp_path / "cache").info()["divisions"] == 1
    with pytest.raises(CellfateError, match="internet connection"):
        fetch(cache=tmp_path / "other")


def test_the_published_file_has_the_pinned_hash_and_counts(tmp_path, server, data):
    (tmp_path / "lineage.npy").symlink_to(data / "epidermis/lineage.npy")
    movie = epidermis(cache=tmp_path / "cache", source=Download(server.address, EPIDERMIS.sha256))
    assert list(movie.info().values()) == [4728, 1151, 404, 15, 2]
    assert movie.measurements["area"].isna().sum() == 5
