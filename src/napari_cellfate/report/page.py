"""A self-contained HTML report of one or more results."""

import base64
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Result
from napari_cellfate.common.settings import Settings, get_field_hints
from napari_cellfate.figures.catalogue import Panel, figures_of
from napari_cellfate.figures.export import FigureSettings, render_panel
from napari_cellfate.report.captions import get_caption

PACKAGES = ("napari-cellfate", "numpy", "scipy", "pandas", "numba", "scikit-learn", "matplotlib")
MAX_ROWS = 200
FIGURE_SETTINGS = FigureSettings(width=150, font_size=9)


def report_html(results: Result[Any] | Iterable[Result[Any]]) -> str:
    """Render the verdict, figures, checks, findings, tables, methods and settings as HTML.

    Parameters
    ----------
    results : Result or iterable of Result
        Each result becomes one section.

    Returns
    -------
    str
        A page that needs no other file. Save it as UTF-8.
    """
    result_list = [results] if isinstance(results, Result) else list(results)
    templates = Environment(
        loader=PackageLoader("napari_cellfate.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        sections=[_build_section(result) for result in result_list],
        versions={"Python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    )


def format_table_value(value: object) -> str:
    """Format a cell for display: three significant digits, and a dash for a missing value."""
    if isinstance(value, tuple | list):
        return ", ".join(map(format_table_value, value)) or "none"
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.api.types.is_float(value):
        return format_number(float(value))  # type: ignore[arg-type]
    return str(value)


def _build_section(result: Result[Any]) -> dict[str, Any]:
    """Return the template's variables for `result`."""
    return {
        "title": result.question,
        "outline": result.build_outline(),
        # As images, figures can neither run scripts nor share ids with one another.
        "figures": [
            (
                title,
                get_caption(result.kind, title),
                base64.b64encode(render_panel(Panel.from_drawing(p), FIGURE_SETTINGS)).decode(),
            )
            for title, p in figures_of(result).items()
        ],
        "tables": [
            _build_table(name, result.tables[name], name in result.exported)
            for name in result.reported
            if name in result.tables and len(result.tables[name])
        ],
        "methods": result.methods(),
        "settings": list_settings(result.settings, result.summary),
        "fingerprint": result.fingerprint,
    }


def _build_table(name: str, table: pd.DataFrame, exported: bool) -> dict[str, Any]:
    """Return the template's variables for the first `MAX_ROWS` rows of `table`."""
    return {
        "title": name.replace("_", " ").capitalize(),
        "file": f"{name}.csv" if exported else "",
        "columns": [str(column).replace("_", " ") for column in table.columns],
        "numeric": [pd.api.types.is_any_real_numeric_dtype(kind) for kind in table.dtypes],
        "rows": [
            list(map(format_table_value, row))
            for row in table.head(MAX_ROWS).itertuples(index=False)
        ],
        "length": len(table),
    }


def list_settings(settings: Settings, summary: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Return each setting's label, unrounded value in the units of `summary`, and description."""
    rows = []
    units = {kind: summary.get(f"{kind}_unit", f"{kind} units") for kind in ("length", "time")}
    for name, field in type(settings).model_fields.items():
        value, hint = getattr(settings, name), get_field_hints(field)
        values = value if isinstance(value, tuple) else (value,)
        text = ", ".join(
            format_table_value(item) if isinstance(item, bool) else str(item) for item in values
        )
        if value in (None, (), ""):
            text = "default" if value == field.default else "none"
        elif hint["unit"]:
            text += " " + hint["unit"].format(**units)
        label = hint["label"] or name.replace("_", " ")
        rows.append((label[0].upper() + label[1:], text, field.description or ""))
    return rows
