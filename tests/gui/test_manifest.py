from pathlib import Path

import pytest
from npe2 import PluginManifest

from napari_cellfate.analysis.archive.writer import SUFFIX
from napari_cellfate.gui.plugin.samples import SCHEME
from napari_cellfate.io.formats.registry import FORMATS


@pytest.fixture(scope="module")
def contributions():
    return PluginManifest.from_file(Path(__file__).parents[2] / "napari.yaml").contributions


def test_the_reader_is_offered_for_every_suffix_in_the_registry(contributions):
    expected = {f"*{suffix}" for track_format in FORMATS for suffix in track_format.suffixes}
    (reader,) = contributions.readers
    assert set(reader.filename_patterns) == expected | {f"*{SUFFIX}", f"{SCHEME}*"}


def test_the_tracks_writer_is_offered_for_every_suffix_in_the_registry(contributions):
    expected = {suffix for track_format in FORMATS for suffix in track_format.write_suffixes}
    assert set(contributions.writers[0].filename_extensions) == expected - {""}
