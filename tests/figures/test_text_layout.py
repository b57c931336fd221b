"""No figure of any kind of result has clipped or overlapping text, even with long names."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

import napari_cellfate as cf
from napari_cellfate.figures import export
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.figures.hazard_effects import plot_cell_hazard
from napari_cellfate.figures.text_layout import wrap_text
from napari_cellfate.gui.widgets.figure_view import DOCK_DPI, DOCK_FIGURE_SIZE, get_dock_height
from napari_cellfate.report.captions import HAZARD_CAPTIONS

MEASUREMENT = "mean_nuclear_intensity_of_the_ERK_reporter_after_background_subtraction"
CATEGORY = "Expression construct that was transfected"
CONDITIONS = "control (DMSO vehicle, 0.1% by volume)", "trametinib at 100 nM for twenty-four hours"
RELATIONS = "chemical synapses of the ventral nerve cord", "gap junctions between the interneurons"
TOLERANCE_PIXELS = 1


@cache
def simulate_plate():
    """Two conditions with three replicates each, with long names for everything."""
    movies = []
    for seed in range(6):
        settings = cf.ColonySettings(
            founders=30, size=350, duration=30, frame_interval=1, strength=2 + seed % 2, seed=seed
        )
        movie = cf.simulate_colony(settings.replace(patches=1))
        levels = np.array([f"{CATEGORY}, variant {letter}" for letter in "ABC"])
        states = np.array(["undifferentiated progenitor", "committed to the myeloid lineage"])
        columns = {
            MEASUREMENT: 39_080 * np.random.default_rng(seed).random(len(movie.frame)),
            CATEGORY: levels[movie.cell % 3],
            "state": states[movie.measurements["state"].astype(int)],
        }
        movie = replace(movie, measurements=movie.measurements.assign(**columns))
        labels = {"condition": CONDITIONS[seed % 2], "replicate": str(seed // 2)}
        movies.append(replace(movie, name=f"well {seed}", **labels).with_states("state"))
    return movies, {"from_state": states[0], "to_state": states[1]}


def fit_hazard_example():
    movies, event = simulate_plate()
    features = ("time", "age", "position", "density", "state-neighbours", MEASUREMENT, CATEGORY)
    settings = cf.HazardSettings(features=features, resamples=10, compare=True, border=0, **event)
    result = cf.fit_hazard(movies, settings)
    heights = pd.DataFrame({"feature": MEASUREMENT, "height": [0.8, 1, 1.25], "weight": 1e-7})
    return replace(result, tables=result.tables | {"thresholds": heights.assign(low=0, high=2e-7)})


def predict_example():
    movies, event = simulate_plate()
    fit = cf.fit_hazard(
        movies, cf.HazardSettings(features=(MEASUREMENT,), selection=False, **event)
    )
    return cf.predict_events(fit, movies, cf.PredictionSettings(scale=(f"{MEASUREMENT}=0.5",)))


def build_transitions_example():
    """Every transition between five states, which is more than the diagram draws."""
    states = [f"{name} progenitor of the myeloid lineage" for name in "ABCDE"]
    table = pd.DataFrame(
        [(a, b) for a in states for b in (*states, "division", "disappearance") if a != b],
        columns=["from", "to"],
    )
    events = np.random.default_rng(0).integers(39_080, size=len(table))
    table = table.assign(events=events, observed=events, at_division=0, borderline="", rate=0.00475)
    table["event"] = table["to"].mask(table["to"].isin(states), "state")
    table["directory"] = np.where(table.index % 3, "fit", "")
    summary = {"states": states, "time_unit": "frame"}
    tables = {"transitions": table.assign(selected=f"state-age,{MEASUREMENT}")}
    return cf.TransitionsResult(cf.HazardSettings(), summary, tables, "")


def build_plan_example():
    table = pd.DataFrame({"onsets": [1_200, 39_080], "power": [0.3, 0.9], "low": 0.2, "high": 0.95})
    return cf.PlanResult(cf.PlanSettings(), {}, {"power": table}, "")


def build_circuit():
    rng, count = np.random.default_rng(0), 60
    types = np.arange(count) % 5
    cells = pd.DataFrame(
        {
            "id": range(count),
            "x": 39_080 * rng.random(count),
            "y": 39_080 * rng.random(count),
            "depth": types + rng.random(count),
            "known": [f"wide-field amacrine cell of the inner layer, type {t}" for t in types],
        }
    )
    source, target = np.nonzero(rng.random((count, count)) < 0.08 + 0.6 * (types[:, None] == types))
    edges = pd.DataFrame({"source": source, "target": target}).query("source != target")
    edges = edges.assign(relation=rng.choice(RELATIONS, len(edges)))
    return cf.circuit_from_tables(cells, edges, cf.CircuitSettings(truth="known"))


EXAMPLES = {
    "hazard": fit_hazard_example,
    "transitions": build_transitions_example,
    "prediction": predict_example,
    "description": lambda: cf.describe_states(
        simulate_plate()[0], cf.DescriptionSettings(features=(MEASUREMENT,))
    ),
    "plan": build_plan_example,
    "blocks": lambda: cf.fit_blocks(
        build_circuit(), cf.BlockSettings(iterations=20, chains=2, depth="depth", holdout=0.1)
    ),
    "embed": lambda: cf.fit_embedding(build_circuit(), cf.EmbedSettings(dimensions=2, steps=20)),
    "compare": lambda: cf.compare_models(
        build_circuit(), cf.CompareSettings(models=("distance", "svd"))
    ),
}


def list_text_faults(panel, inches, dpi, font_size):
    """Return the drawn texts that leave the figure, and the pairs of them that overlap."""
    drawn, draw_text = {}, Text.draw

    def record_text(text, renderer):
        draw_text(text, renderer)
        if text.get_visible() and text.get_text().strip():
            drawn[text] = Text.get_window_extent(text, renderer).padded(-TOLERANCE_PIXELS)

    with export.apply_style(font_size=font_size), pytest.MonkeyPatch.context() as patch:
        figure = Figure(inches, dpi)
        FigureCanvasAgg(figure)
        export.draw_figure(figure, panel, font_size=font_size)
        patch.setattr(Text, "draw", record_text)
        figure.draw_without_rendering()
    assert drawn
    clipped = [
        text.get_text()
        for text, box in drawn.items()
        if not all(figure.bbox.contains(*corner) for corner in box.corners())
    ]
    pairs = combinations(drawn, 2)
    return clipped + [(a.get_text(), b.get_text()) for a, b in pairs if drawn[a].overlaps(drawn[b])]


def list_size_faults(panel):
    """Return the faults of `panel` in a dock, and at the default export width of 85 mm."""
    width, settings = DOCK_FIGURE_SIZE.width(), export.FigureSettings()
    in_dock = width / DOCK_DPI, get_dock_height(panel, width) / DOCK_DPI
    on_page = export.get_panel_inches(panel, settings)
    assert on_page[0] * export.MM_PER_INCH == pytest.approx(85)
    return [
        *list_text_faults(panel, in_dock, DOCK_DPI, export.FONT_SIZE),
        *list_text_faults(panel, on_page, export.DOTS_PER_INCH, settings.font_size),
    ]


@pytest.mark.filterwarnings("error:constrained_layout not applied")
@pytest.mark.parametrize("kind", EXAMPLES)
def test_no_text_is_clipped_or_overlaps(kind):
    result = EXAMPLES[kind]()
    panels = cf.figures_of(result)
    assert result.kind == kind and panels
    assert [title for title, panel in panels.items() if panel.get_data() is None] == []
    if kind == "hazard":
        assert HAZARD_CAPTIONS.keys() <= {title.partition(":")[0] for title in panels}
        cell = int(result.tables["rows"]["cell"].iloc[0])
        panels["One cell"] = Panel(lambda figure: plot_cell_hazard(figure, result, 0, cell))
        assert {"Conditions", "Model comparison", "Sources of variation"} < set(panels)
    faults = {title: list_size_faults(panel) for title, panel in panels.items()}
    assert {title: found for title, found in faults.items() if found} == {}


def draw_crowded_example(figure):
    axes = figure.subplots()
    axes.bar([f"{MEASUREMENT} {index}" for index in range(3)], [1, 2, 3])
    axes.set_title(3 * CATEGORY)


def test_the_faults_of_a_figure_that_is_not_fitted_are_found():
    faults = list_text_faults(draw_crowded_example, (4, 3), 100, 9)
    assert 3 * CATEGORY in faults and any(isinstance(fault, tuple) for fault in faults)
    assert list_size_faults(Panel(draw_crowded_example)) == []


def test_a_shortened_name_keeps_its_start_and_its_end():
    for width in range(60, 200, 7):
        text = Figure().text(0, 0, MEASUREMENT)
        wrap_text(text, width, max_lines=2)
        start, end = text.get_text().replace("\n", "").split("…")
        assert MEASUREMENT.startswith(start) and end and MEASUREMENT.endswith(end)


def test_an_export_has_the_chosen_width_and_font_size_and_its_data(tmp_path):
    panel = cf.figures_of(build_plan_example())["Power"]
    settings = export.FigureSettings(width=120, font_size=11)
    export.write_figure(panel, tmp_path / "power.svg", settings)
    root = ElementTree.parse(tmp_path / "power.svg").getroot()
    assert float(root.get("width").removesuffix("pt")) == pytest.approx(120 / 25.4 * 72)
    texts = list(root.iter("{http://www.w3.org/2000/svg}text"))
    assert texts and all("11px" in text.get("style") for text in texts)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "power-data.csv"), panel.get_data())
    with pytest.raises(cf.CellfateError):
        export.write_figure(panel, tmp_path / "power.pdf")  # its data file exists
    assert not (tmp_path / "power.pdf").exists()
