import base64

import numpy as np
import pandas as pd
import pytest
from lxml import html

from napari_cellfate.common.result import Check, Outline, Result
from napari_cellfate.common.settings import Settings, declare_option
from napari_cellfate.report import page
from napari_cellfate.report.page import format_table_value, report_html

NAME = '<script>a & "b"</script>'


class ExampleSettings(Settings):
    column: str = declare_option(NAME, "A column")
    width: float = declare_option(12.3456789, "A width", unit="{length}")
    rings: int | None = declare_option(None, "Rings")


class ExampleResult(Result):
    kind, title, settings_type, exported, reported = (
        "finding",
        "A finding",
        ExampleSettings,
        ("long",),
        ("long", "absent"),
    )

    def sentences(self):
        return [f"{NAME} matters."]

    def methods(self):
        return f"We measured {NAME}."


def test_the_page_is_complete_self_contained_and_keeps_text_as_text(monkeypatch):
    monkeypatch.setattr(page, "figures_of", lambda _: {NAME: lambda figure: figure.suptitle(NAME)})
    result = ExampleResult(
        ExampleSettings(),
        {"length_unit": "µm"},
        {"long": pd.DataFrame({NAME: [NAME] * 250})},
        "abc123",
    )
    tree = html.fromstring(report_html([result, result]))
    text = tree.text_content()
    assert not tree.xpath("//script | //link")
    assert all(link.startswith(("data:", "#")) for _, _, link, _ in tree.iterlinks())
    assert len(tree.xpath("//section")) == 2
    for expected in (
        f"{NAME} matters.",
        f"We measured {NAME}.",
        "The first 200 of 250 rows. All are in long.csv.",
        "Width12.3456789 µm",
        "Ringsdefault",
        f"numpy {np.__version__}",
    ):
        assert expected in text
    assert b"&lt;script&gt;" in base64.b64decode(tree.xpath("//img/@src")[0].partition(",")[2])


def test_the_page_has_the_order_of_the_dock(monkeypatch):
    checks = [Check("Sisters", False, "Too alike."), Check("Events", True, "Enough.")]
    outline = Outline("The verdict.", ["A detail."], checks, ["Rows left out."])
    monkeypatch.setattr(ExampleResult, "question", "Why?")
    monkeypatch.setattr(ExampleResult, "build_outline", lambda _: outline)
    figures = dict.fromkeys(("Answer", "Other"), lambda figure: figure.subplots())
    monkeypatch.setattr(page, "figures_of", lambda _: figures)
    report = report_html(ExampleResult(ExampleSettings(), {}, {}, ""))
    text = html.fromstring(report).xpath("//section")[0].text_content()
    parts = "Why?", "The verdict.", "1. Answer", "⚠ Sisters Too alike.", "✓ Events", "A detail."
    positions = [text.index(part) for part in (*parts, "2. Other", "Rows left out.", "Methods")]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.012345, "0.0123"),
        (-12345.6, "−12,346"),
        (np.nan, "–"),
        (np.True_, "yes"),
        (2024, "2024"),
        (("a", "b"), "a, b"),
    ],
)
def test_values_are_readable(value, text):
    assert format_table_value(value) == text
