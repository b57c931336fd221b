"""Rewrite the reference in docs/api.md from the public names' signatures and docstrings.

.venv/bin/python scripts/write_api.py
"""

import annotationlib
import inspect
from pathlib import Path
from typing import Any

import napari_cellfate as cf
from napari_cellfate.common.result import Result
from napari_cellfate.common.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MARKER = "<!-- scripts/write_api.py generates the rest of this page from the docstrings. -->\n"
TOPICS = {
    "Movies": ("movie", "datasets"),
    "Files": ("io",),
    "Tracking": ("tracking", "movie.lineage_edit"),
    "States": ("states",),
    "Hazards, processes and prediction": ("features", "hazard", "descriptive"),
    "Analyses and plates": ("analysis",),
    "Cell types": ("circuits",),
    "Figures and reports": ("figures", "report", "gui"),
    "Simulation": ("simulate",),
    "Progress and errors": ("common",),
}
"""The packages whose public names each heading lists. The longest matching package decides."""


def find_topic(member: Any) -> str:
    module = member.__module__.removeprefix("napari_cellfate.")
    topics = {package: topic for topic, packages in TOPICS.items() for package in packages}
    return topics[max(filter(module.startswith, topics), key=len)]


def format_call(name: str, member: Any) -> str:
    """Return `name` with its required parameters, and an ellipsis for any optional ones."""
    if inspect.isclass(member):
        return name
    # Annotations may name types that are imported only for the type checker.
    signature = inspect.signature(member, annotation_format=annotationlib.Format.STRING)
    required = [p.name for p in signature.parameters.values() if p.default is p.empty]
    optional = ["…"] if len(required) < len(signature.parameters) else []
    return f"{name}({', '.join(required + optional)})"


def format_topic(topic: str, members: dict[str, Any]) -> str:
    """Return a heading and a line for each of `members`. Settings and results share one line."""
    lines, groups = [], {"Settings": list[str](), "Results": list[str]()}
    for name, member in members.items():
        if inspect.isclass(member) and issubclass(member, Settings | Result):
            groups["Settings" if issubclass(member, Settings) else "Results"].append(f"`{name}`")
        else:
            summary = (inspect.getdoc(member) or "").partition("\n")[0]
            lines.append(f"- `{format_call(name, member)}`: {summary}")
    lines += [f"- {label}: {', '.join(names)}" for label, names in groups.items() if names]
    return "\n".join([f"\n### {topic}\n", *lines, ""])


def build_page() -> str:
    """Return the page's text up to `MARKER`, followed by the current reference."""
    members = {name: getattr(cf, name) for name in sorted(cf.__all__)}
    sections = (
        format_topic(topic, {n: m for n, m in members.items() if find_topic(m) == topic})
        for topic in TOPICS
    )
    return "".join([PAGE.read_text("utf-8").partition(MARKER)[0], MARKER, *sections])


if __name__ == "__main__":
    PAGE.write_text(build_page(), "utf-8", newline="\n")
