"""The list of a hazard fit's figures, with the answer first."""

from collections.abc import Callable, Mapping
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from napari_cellfate.figures import hazard_diagnostics as diagnostics
from napari_cellfate.figures import hazard_effects as effects
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.figures.hazard_ranking import MAX_ROWS, compute_ranking_aspect, plot_ranking
from napari_cellfate.hazard.inference.fold_changes import FOLD_COLUMNS
from napari_cellfate.hazard.narrative.ranking import rank_effects
from napari_cellfate.hazard.result import HazardResult

RANKING, KERNEL, VARIATION = "Ranked effects", "Interaction kernel", "Sources of variation"


def build_figures(result: HazardResult) -> dict[str, Panel]:
    """Return the ranked effects, then each feature's figures by rank, then the diagnostics."""
    ranking, tables = rank_effects(result.settings, result.summary, result.tables), result.tables
    feature_panels, links = _build_feature_panels(result, ranking)
    panels = {}
    if len(ranked := ranking[ranking["fold_change"].notna()]):
        panels[RANKING] = Panel(
            partial(plot_ranking, effects=ranked),
            ranked[["feature", *FOLD_COLUMNS, "evidence"]],
            partial(_find_feature_figure, ranked.head(MAX_ROWS), links),
            compute_ranking_aspect(len(ranked)),
        )

    def add_panel(title: str, plot: Callable[..., None], table: str, aspect: float = 0.7) -> None:
        if table in tables:
            panels[title] = Panel(partial(plot, result=result), tables[table], aspect=aspect)

    contrast_count, candidate_count = len(tables.get("conditions", ())), len(ranking)
    add_panel("Conditions", effects.plot_conditions, "conditions", 0.3 + 0.12 * contrast_count)
    add_panel(VARIATION, effects.plot_variation, "variation", 0.45)
    panels |= feature_panels
    add_panel("Cumulative incidence", diagnostics.plot_incidence, "incidence")
    add_panel("Calibration", diagnostics.plot_calibration, "calibration")
    add_panel("Sisters", diagnostics.plot_sisters, "sisters")
    add_panel("Model comparison", diagnostics.plot_comparison, "comparison", 0.85)
    if "path" in tables:
        path = tables["path"].merge(tables["validation"], on="penalty")
        draw_path = partial(diagnostics.plot_path, result=result)
        panels["Regularisation path"] = Panel(draw_path, path, aspect=0.9)
        panels["Inclusion"] = Panel(
            partial(diagnostics.plot_inclusion, result=result),
            pd.DataFrame(result.summary["inclusion"].items(), columns=["feature", "inclusion"]),
            aspect=max(0.7, 0.2 + 0.05 * candidate_count),
        )
    return panels


def _build_feature_panels(
    result: HazardResult, ranking: pd.DataFrame
) -> tuple[dict[str, Panel], dict[str, str]]:
    """Return the figures of single features by title, and the title of each feature's first."""
    empty = pd.DataFrame(columns=["feature"])
    kinds = {
        KERNEL: (effects.plot_kernel, _select_reported_kernels(result, ranking)),
        "Response curve": (effects.plot_smooth, result.tables.get("smooth", empty)),
        "Counted rate": (effects.plot_rates, result.tables.get("rates", empty)),
        "Other thresholds": (effects.plot_thresholds, result.tables.get("thresholds", empty)),
    }
    ranked = (name for pair in ranking[["feature", "candidate"]].to_numpy() for name in pair)
    others = (name for _, table in kinds.values() for name in table["feature"].unique())
    panels: dict[str, Panel] = {}
    links: dict[str, str] = {}
    for name in dict.fromkeys((*ranked, *others)):
        for kind, (plot, table) in kinds.items():
            if len(rows := table[table["feature"] == name]):
                # Scripts find the kernel of the highest rank under the plain title.
                title = KERNEL if kind == KERNEL and KERNEL not in panels else f"{kind}: {name}"
                panels[title] = Panel(partial(plot, result=result, rows=rows), rows)
                links.setdefault(name, title)
    return panels, links


def _select_reported_kernels(result: HazardResult, ranking: pd.DataFrame) -> pd.DataFrame:
    """Return the rings of the kernels that were named, or that have some evidence."""
    table = result.kernel if result.settings.rings > 1 else result.kernel.head(0)
    if result.settings.selection:
        ranking = ranking[ranking["evidence"] != "none"]
    return table[table["feature"].isin(ranking["feature"])]


def _find_feature_figure(
    rows: pd.DataFrame, links: Mapping[str, str], axes: Axes, x: float, y: float
) -> str | None:
    """Return the title of the figure of the feature that is plotted at `y`."""
    if not 0 <= round(y) < len(rows):
        return None
    row = rows.iloc[round(y)]
    return links.get(row["feature"]) or links.get(row["candidate"])
