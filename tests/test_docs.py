"""The manual's code runs, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import napari_cellfate as cf
from napari_cellfate.features.registry import FEATURES

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    name: blocks
    for name, page in PAGES.items()
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"cf": cf}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), names)
    assert names.keys() - {"cf", "__builtins__"}


def list_anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_exist(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", PAGES[page].read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = PAGES[page].parent / (name or page)
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


def test_the_api_reference_is_current():
    expected = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))["build_page"]()
    assert PAGES["api.md"].read_text("utf-8") == expected, "Run scripts/write_api.py"
    assert [name for name in cf.__all__ if not re.search(f"`{name}[`(]", expected)] == []


def test_every_feature_is_in_the_manual():
    hazard = PAGES["hazard.md"].read_text("utf-8")
    assert [name for name in FEATURES if f"`{name}`" not in hazard] == []
