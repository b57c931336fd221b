from dataclasses import replace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

import napari_cellfate as cf
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.figures.export import draw_figure, render_figure

NAME = r"cost $\oops$ <b>&"


def draw_example(figure):
    axes = figure.subplots()
    axes.plot([0.01, 100], [1, 2], label=NAME)
    axes.set(xscale="log", title=NAME)
    axes.set_yticks([1, 2], ["plain", NAME])
    axes.legend()


def test_names_stay_text_and_logarithmic_axes_are_readable():
    page = ElementTree.fromstring(render_figure(draw_example))
    texts = [node.text for node in page.iter("{http://www.w3.org/2000/svg}text")]
    assert texts.count(NAME) == 3
    assert {"0.01", "1", "100"} <= set(texts)


@pytest.mark.parametrize(
    ("suffix", "start"), [(".SVG", b"<?xml"), ("pdf", b"%PDF"), (".png", b"\x89PNG")]
)
def test_each_format_is_reproducible_whatever_the_users_style(suffix, start):
    contents = render_figure(draw_example, suffix)
    with mpl.rc_context({"lines.linewidth": 9, "text.usetex": True}):
        assert render_figure(draw_example, suffix) == contents
        assert mpl.rcParams["lines.linewidth"] == 9
    assert contents.startswith(start)


def test_an_unknown_format_names_the_known_ones():
    with pytest.raises(CellfateError, match="svg, pdf, png"):
        render_figure(draw_example, ".doc")


def test_a_canvas_keeps_the_colours_when_it_repaints():
    figure = Figure()
    draw_figure(figure, draw_example, foreground="#ffffff", background="#000000")
    FigureCanvasAgg(figure).draw()
    assert {label.get_color() for label in figure.axes[0].get_xticklabels()} == {"#ffffff"}
    assert figure.axes[0].get_facecolor() == (0, 0, 0, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["$a_{$", "细胞"])
def test_any_name_can_be_drawn_on_the_users_own_figure(name):
    movie = cf.simulate_colony(cf.ColonySettings(founders=40, size=300, duration=20))
    values = np.random.default_rng(0).random(len(movie.frame))
    movie = replace(movie, measurements=movie.measurements.assign(**{name: values}))
    settings = cf.HazardSettings(state="state", features=("age", name), selection=False)
    drawings = cf.figures_of(cf.fit_hazard(movie, settings))
    texts = []
    for draw in drawings.values():
        figure = Figure(layout="constrained")
        draw(figure)
        FigureCanvasAgg(figure).draw()
        texts += [text.get_text() for text in figure.findobj(Text)]
    assert any(name in text for text in texts)
