from dataclasses import replace

import pandas as pd
import pytest
from analysis.examples import build_result_stub
from states.lineages import build_lineage

import napari_cellfate as cf
from napari_cellfate.analysis.archive.reader import find_result_metadata, read_archive_metadata


@pytest.fixture
def analysis(tmp_path):
    """Three fits, a plate's fit and a study plan, with the second fit active."""
    analysis = cf.Analysis().with_movies([build_lineage(a=(0, "__^^"))])
    stub = build_result_stub(analysis)
    for seed in range(3):
        analysis = analysis.with_result(replace(stub, settings=stub.settings.replace(seed=seed)))
    plate = replace(stub, fingerprint="plate")
    analysis = analysis.with_result(plate, "Plate <1>/µ", external_inputs=[tmp_path / "well.csv"])
    plan = cf.PlanResult(cf.PlanSettings(), {}, {"power": pd.DataFrame({"power": [0.5]})}, "")
    analysis = analysis.with_result(plan, "Plan", external_inputs=())
    return analysis.with_active_result(analysis.results.names[1])


def test_each_fit_is_kept_and_a_kind_gives_its_active_result(analysis):
    question = analysis.results["hazard"].question
    assert analysis.results.names[:3] == [question, f"{question} (2)", f"{question} (3)"]
    assert list(analysis.results) == ["plan", "hazard"] and len(analysis.results) == 2
    assert analysis.results["hazard"].settings.seed == 1
    assert analysis.get_result(question).settings.seed == 0
    assert "blocks" not in analysis.results


def test_rename_replace_and_delete(analysis):
    first, second, *_ = analysis.results.names
    renamed = analysis.with_result_renamed(second, "Mine")
    assert renamed.results.names[1] == "Mine" and renamed.results["hazard"].settings.seed == 1
    replaced = renamed.with_result(renamed.get_result(first), "Mine")
    assert replaced.results.names == renamed.results.names
    assert replaced.results["hazard"].settings.seed == 0
    assert renamed.without_result("Mine").results["hazard"].fingerprint == "plate"
    for name, message in ((first, "Another result"), (" ", "blank")):
        with pytest.raises(cf.CellfateError, match=message):
            analysis.with_result_renamed(second, name)
    with pytest.raises(cf.CellfateError, match="No result is named 'absent'"):
        analysis.without_result("absent")


def test_the_constructor_accepts_results_by_kind(analysis):
    result = analysis.results["hazard"]
    assert cf.Analysis(results={"hazard": result}).results["hazard"] is result


def test_five_results_reopen_whole(analysis, tmp_path):
    path = tmp_path / "five.cellfate"
    cf.save_analysis(analysis, path)
    opened = cf.open_analysis(path)
    assert opened.results.activation_order == analysis.results.activation_order
    for before, after in zip(analysis.results.named, opened.results.named, strict=True):
        assert (after.name, after.external_inputs) == (before.name, before.external_inputs)
        for field in ("kind", "settings", "summary", "fingerprint"):
            assert getattr(after.result, field) == getattr(before.result, field)
        for name, table in before.result.tables.items():
            pd.testing.assert_frame_equal(after.result.tables[name], table)
    assert tmp_path / "well.csv" in opened.inputs
    assert find_result_metadata(read_archive_metadata(path), "hazard")["settings"]["seed"] == 1
