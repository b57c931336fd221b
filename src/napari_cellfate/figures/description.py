"""The descriptive figures: dwell times, fractions, incidence, rates, alignment and relatives.

With several conditions, each figure of curves compares them. Otherwise it compares states or exits.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import batched, islice
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.descriptive.alignment import MATCHED, WITH_EVENT
from napari_cellfate.descriptive.relatives import SISTERS
from napari_cellfate.descriptive.result import DescriptionResult
from napari_cellfate.descriptive.stays import DISAPPEARANCE, DIVISION
from napari_cellfate.figures.catalogue import Panel

MAX_CURVES, MAX_RATE_ROWS = 6, 12
"""In one figure. More continue in a further one."""
MAX_PANELS_OF_A_KIND = 12
MIN_EVENTS = 5
"""A rarer transition has no aligned figure, and no figure of its own across conditions."""
MAX_POINTS = 5000

type Panels = Iterator[tuple[str, Panel]]


def build_figures(result: DescriptionResult) -> dict[str, Panel]:
    """Return the figures for which `result` has data, with the dwell times first."""
    builder = _PanelBuilder(result)
    kinds = {
        "dwell": builder.build_dwell_panels,
        "fractions": builder.build_fraction_panels,
        "incidence": builder.build_incidence_panels,
        "rates": builder.build_rate_panels,
        "aligned": builder.build_aligned_panels,
        "correlations": builder.build_relative_panels,
    }
    return {
        title: panel
        for name, build in kinds.items()
        if name in result.tables
        for title, panel in islice(build(result.tables[name]), MAX_PANELS_OF_A_KIND)
    }


class _PanelBuilder:
    def __init__(self, result: DescriptionResult) -> None:
        self.tables, self.units = result.tables, result.summary["interval_units"]
        self.is_comparison = len(self.units) > 1
        self.time_unit = result.summary["time_unit"].replace("frame", "frames")
        states = [*result.summary["states"], DIVISION]
        self.colours = {name: get_category_colour(index) for index, name in enumerate(states)}
        self.colours[DISAPPEARANCE] = MISSING
        self.condition_colours = {name: get_category_colour(i) for i, name in enumerate(self.units)}

    def build_dwell_panels(self, table: pd.DataFrame) -> Panels:
        labels = f"Time in the state ({self.time_unit})", "Fraction still in it"
        for title, part, key in self._split_by_state(table, "Dwell times", "Dwell time in"):
            yield from self._build_curve_panels(title, part, key, "survival", labels)

    def build_fraction_panels(self, table: pd.DataFrame) -> Panels:
        labels = f"Time ({self.time_unit})", "Fraction of cells"
        if table["state"].nunique() > 1:
            for title, part, key in self._split_by_state(table, "State fractions", "Fraction in"):
                yield from self._build_curve_panels(title, part, key, "fraction", labels)

    def build_incidence_panels(self, table: pd.DataFrame) -> Panels:
        keys = ["state", "to"] if self.is_comparison else ["state"]
        for names, part in table.groupby(keys, sort=False):
            if self.is_comparison and part["events"].sum() < MIN_EVENTS:
                continue
            title = (
                f"Incidence {'of' if self.is_comparison else 'from'} {' → '.join(map(str, names))}"
            )
            labels = (
                f"{part['clock'].iloc[0].capitalize()} ({self.time_unit})",
                "Cumulative incidence",
            )
            key = "condition" if self.is_comparison else "to"
            yield from self._build_curve_panels(title, part, key, "incidence", labels)

    def build_rate_panels(self, table: pd.DataFrame) -> Panels:
        points = self.tables["replicate_rates"]
        table, points = (t.assign(label=t["state"] + " → " + t["to"]) for t in (table, points))
        key = "condition" if self.is_comparison else "label"
        groups = table.groupby("label", sort=False) if self.is_comparison else [("", table)]
        for label, part in groups:
            if self.is_comparison and part["events"].sum() < MIN_EVENTS:
                continue
            for suffix, page in _split_into_pages(part, key, MAX_RATE_ROWS):
                shown = points.merge(page[["condition", "label"]])
                unit = self.time_unit.removesuffix("s")
                draw = partial(_draw_rates, rates=page, points=shown, key=key, time_unit=unit)
                data = pd.concat([page.assign(replicate="all"), shown]).drop(columns="label")
                title = f"Rate of {label}" if label else "Rates"
                yield title + suffix, Panel(draw, data, aspect=0.3 + 0.085 * len(page))

    def build_aligned_panels(self, table: pd.DataFrame) -> Panels:
        groups = table.groupby(["condition", "state", "to", "feature"], sort=False)
        parts = [part for _, part in groups if part["count"].max() >= MIN_EVENTS]
        colours = {WITH_EVENT: get_category_colour(1), MATCHED: MISSING}
        for part in sorted(parts, key=lambda part: -part["count"].max()):
            row = part.iloc[0]
            event = f"{row['state']} → {row['to']}"
            labels = f"Time from {event} ({self.time_unit})", row["feature"]
            draw = partial(_draw_aligned, table=part, colours=colours, labels=labels)
            title = f"{row['feature']} around {event}{self._format_condition(row['condition'])}"
            yield title, Panel(draw, part)

    def build_relative_panels(self, table: pd.DataFrame) -> Panels:
        keys = ["condition", "state", "relation"]
        pairs = self.tables["relatives"].groupby(keys)
        for row in table.dropna(subset="correlation").to_dict("records"):
            part = pairs.get_group(tuple(row[key] for key in keys))
            draw = partial(_draw_relatives, pairs=part, row=row, time_unit=self.time_unit)
            title = f"{row['relation'].capitalize()} in {row['state']}"
            yield title + self._format_condition(row["condition"]), Panel(draw, part, aspect=0.85)

    def _format_condition(self, condition: str) -> str:
        return f" ({condition})" * self.is_comparison

    def _split_by_state(
        self, table: pd.DataFrame, title: str, prefix: str
    ) -> list[tuple[str, pd.DataFrame, str]]:
        """Return each figure's title, its rows, and the column that tells its curves apart."""
        if not self.is_comparison:
            return [(title, table, "state")]
        return [
            (f"{prefix} {s}", part, "condition") for s, part in table.groupby("state", sort=False)
        ]

    def _build_curve_panels(
        self, title: str, table: pd.DataFrame, key: str, value: str, labels: Sequence[str]
    ) -> Panels:
        colours = self.condition_colours if key == "condition" else self.colours
        for suffix, page in _split_into_pages(table, key, MAX_CURVES):
            # The exits from one state share their risk set.
            risk_key = None if "at_risk" not in page else "state" if key == "to" else key
            row_count = page[risk_key].nunique() if risk_key else 0
            style: dict[str, Any] = {
                "key": key,
                "value": value,
                "colours": colours,
                "labels": labels,
            }
            draw = partial(_draw_curve_figure, table=page, risk_key=risk_key, **style)
            yield (
                title + suffix,
                Panel(draw, page, aspect=0.72 + 0.06 * (row_count + bool(risk_key))),
            )


def _split_into_pages(
    table: pd.DataFrame, key: str, size: int
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a title suffix and the rows for each `size` values of the column `key`."""
    for index, names in enumerate(batched(table[key].unique(), size, strict=False)):
        yield f", page {index + 1}" * (index > 0), table[table[key].isin(names)]


def _draw_curves(
    axes: Axes,
    table: pd.DataFrame,
    key: str,
    value: str,
    colours: Mapping[str, str],
    labels: Sequence[str],
) -> None:
    """Draw `value` against time with its band, for each value of `key`."""
    is_stepped, lines, names = "at_risk" in table, [], []
    for name, curve in table.groupby(key, sort=False):
        colour = colours[str(name)]
        axes.fill_between(
            curve["time"],
            curve["low"],
            curve["high"],
            step="post" if is_stepped else None,
            color=colour,
            alpha=0.22,
            linewidth=0,
        )
        drawstyle = "steps-post" if is_stepped else "default"
        lines += axes.plot(curve["time"], curve[value], color=colour, drawstyle=drawstyle)
        names.append(str(name))
    band = "\n(95% band)" * bool(table["low"].notna().any())
    axes.set(xlabel=labels[0], ylabel=labels[1] + band)
    axes.figure.legend(lines, names, loc="outside upper center", ncols=len(names), handlelength=1.2)


def _draw_curve_figure(
    figure: Figure,
    table: pd.DataFrame,
    key: str,
    risk_key: str | None,
    value: str,
    colours: Mapping[str, str],
    labels: Sequence[str],
) -> None:
    if risk_key is None:
        axes = figure.add_subplot()
    else:
        risk_sets = table.drop_duplicates([risk_key, "time"]).groupby(risk_key, sort=False)
        axes, risk_axes = figure.subplots(2, height_ratios=[8, 1.1 * len(risk_sets)])
    _draw_curves(axes, table, key, value, colours, labels)
    axes.set_ylim(0, None if value == "incidence" else 1.02)
    if risk_key is None:
        return
    start, stop = table["time"].min(), max(table["time"].max(), table["time"].min() + 1e-6)
    ticks = np.array(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(start, stop))
    ticks, padding = ticks[(ticks >= start) & (ticks <= stop)], 0.08 * (stop - start)
    axes.set(xticks=ticks, xlim=(start - padding, stop + padding))
    for index, (_, curve) in enumerate(risk_sets):
        counts = np.r_[curve["at_risk"], 0][np.searchsorted(curve["time"], ticks - 1e-9)]
        for tick, count in zip(ticks, counts, strict=True):
            risk_axes.text(tick, index, f"{count:,}", ha="center", va="center")
    risk_axes.set(xlim=axes.get_xlim(), xticks=[], ylim=(len(risk_sets) - 0.5, -0.5))
    risk_axes.set_yticks(range(len(risk_sets)), [str(name) for name, _ in risk_sets])
    risk_axes.set_title("Number at risk", loc="left", pad=2)
    risk_axes.tick_params(length=0)
    risk_axes.spines[:].set_visible(False)


def _draw_aligned(
    figure: Figure, table: pd.DataFrame, colours: Mapping[str, str], labels: Sequence[str]
) -> None:
    axes = figure.add_subplot()
    axes.axvline(0, color=MISSING, linewidth=0.6, linestyle=":")
    _draw_curves(axes, table, "cells", "mean", colours, labels)


def _draw_rates(
    figure: Figure, rates: pd.DataFrame, points: pd.DataFrame, key: str, time_unit: str
) -> None:
    axes, names, colour = figure.add_subplot(), list(rates[key]), mpl.rcParams["text.color"]
    has_interval, y = rates["low"].notna().any(), np.arange(len(names))
    axes.hlines(y, rates["low"], rates["high"], color=colour, linewidth=1)
    label = "all cells" + " (95% interval)" * bool(has_interval)
    axes.plot(rates["rate"], y, "D", color=colour, markersize=4, label=label)
    if len(points) > len(rates):
        point_y = points[key].map(names.index).to_numpy(float) + 0.25
        style = {"color": get_category_colour(0), "markersize": 3.5, "label": "replicates"}
        axes.plot(points["rate"], point_y, "o", **style)  # type: ignore[arg-type]
    # The interval of a rate that rests on a few events may be far wider than all others.
    limit = np.nanmax(
        np.r_[rates["high"].clip(upper=3 * rates["rate"].max()), points["rate"], 1e-9]
    )
    axes.set(
        xlabel=f"Events per {time_unit}", xlim=(0, 1.05 * limit), ylim=(len(names) - 0.4, -0.6)
    )
    axes.set_yticks(y, names)
    figure.legend(loc="outside upper center", ncols=2, handlelength=1)


def _draw_relatives(
    figure: Figure, pairs: pd.DataFrame, row: Mapping[Any, Any], time_unit: str
) -> None:
    axes, shown = figure.add_subplot(), pairs[:: 1 + len(pairs) // MAX_POINTS]
    alpha = float(np.clip(8 / np.sqrt(len(shown)), 0.15, 0.8))
    axes.scatter(shown["duration_1"], shown["duration_2"], 12, alpha=alpha, linewidths=0)
    axes.axline((0, 0), slope=1, color=MISSING, linewidth=0.6)
    correlation, low, high = (
        format_number(round(row[key], 2)) for key in ("correlation", "low", "high")
    )
    interval = f" ({low} to {high})" * bool(pd.notna(row["low"]))
    names = ("One sister", "The other") if row["relation"] == SISTERS else ("Mother", "Daughter")
    xlabel, ylabel = (f"{name}: time in {row['state']} ({time_unit})" for name in names)
    limits = 0, 1.05 * pairs[["duration_1", "duration_2"]].to_numpy().max()
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=limits, ylim=limits)
    axes.set_title(f"Spearman {correlation}{interval}, {len(pairs):,} pairs")
