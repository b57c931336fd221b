"""`version1-fitted.cellfate` holds a simulated colony and its fit, as version 0.1 saved them."""

import io
import json
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

import napari_cellfate as cf
from napari_cellfate.analysis.archive.migration import migrate_result
from napari_cellfate.analysis.archive.reader import find_result_metadata, read_archive_metadata
from napari_cellfate.figures.export import render_figure

PATH = Path(__file__).with_name("version1-fitted.cellfate")
RELEASED_SELECTION = (
    "Features were selected in 10 bootstrap resamples of lineages, by an adaptive lasso on a "
    "quadratic expansion of the likelihood, with 10-fold cross-validation and the "
    "one-standard-error rule. Those selected in at least 90% were refitted on all rows, by exact "
    "likelihood. Kernels were penalised on the differences between rings, and the range is the "
    "radius of the best-fitting top hat. 95% intervals use standard errors clustered in 40 groups "
    "of lineages, widened by repeating the selection in each resample."
)


@pytest.fixture(scope="module")
def opened():
    return cf.open_analysis(PATH)


@pytest.fixture(scope="module")
def saved():
    """The result as it is in the file."""
    with ZipFile(PATH) as archive:
        entry = json.loads(archive.read("analysis.json"))["results"]["hazard"]
        tables = {
            name: pd.read_parquet(io.BytesIO(archive.read(member)))
            for name, member in entry["tables"].items()
        }
    return cf.HazardResult(cf.HazardSettings(**entry["settings"]), entry["summary"], tables, "")


def test_every_saved_value_is_kept(opened, saved):
    result = opened.results["hazard"]
    assert opened.is_current("hazard") and opened.results.names == [result.question]
    for key in saved.summary.keys() - {"notes"}:
        assert result.summary[key] == saved.summary[key]
    for name, table in saved.tables.items():
        pd.testing.assert_frame_equal(result.tables[name][table.columns], table)


def test_the_result_states_what_version_1_ran(opened):
    result = opened.results["hazard"]
    assert (result.settings.random_effects, result.settings.marker_delay) == ("none", 0)
    assert find_result_metadata(read_archive_metadata(PATH), "hazard")["settings"].items() >= {
        ("random_effects", "none"),
        ("marker_delay", 0),
    }
    methods, text = result.methods(), " ".join(result.sentences())
    assert RELEASED_SELECTION in methods and "response to time, age, density." in methods
    assert "random effect" not in methods and "Evidence" not in methods
    assert "Each neighbour within 60 µm adds 0.0102 onsets per hour" in text
    assert "Version 0.1" in text and "-fold" not in text
    assert all(render_figure(panel) for panel in cf.figures_of(result).values())


def test_a_migrated_analysis_saves_and_reopens_unchanged(opened, tmp_path):
    cf.save_analysis(opened, tmp_path / "new.cellfate")
    assert read_archive_metadata(tmp_path / "new.cellfate")["version"] == 2
    before = opened.results["hazard"]
    after = cf.open_analysis(tmp_path / "new.cellfate").results["hazard"]
    assert (after.sentences(), after.methods()) == (before.sentences(), before.methods())


def test_without_selection_the_evidence_follows_the_interval(saved):
    table = saved.coefficients.set_index("feature")
    table.loc[["time", "x", "age"], ["weight", "low", "high"]] = [[4, 2, 6], [3, 1, 5], [1, -1, 3]]
    tables = saved.tables | {"coefficients": table.reset_index()}
    summary = saved.summary | {"unrelated_inclusion": 0.2}
    result = migrate_result(
        cf.HazardResult(saved.settings.replace(selection=False), summary, tables, "")
    )
    evidence = result.summary["evidence"]
    assert [evidence[name] for name in ("time", "position", "age")] == [
        "strong",
        "borderline",
        "none",
    ]
    assert "without selection" in result.methods() and "unrelated neighbours" in result.methods()
    assert any("selected in 20% of resamples" in line for line in result.sentences())
