"""Colour the cells by any feature or measurement."""

from functools import partial

import numpy as np

from napari_cellfate.common.runner import Runner
from napari_cellfate.features.compute import compute_display_values
from napari_cellfate.features.registry import available_features
from napari_cellfate.features.settings import FeatureSettings
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Chooser, Column, Rows, Text, create_row
from napari_cellfate.gui.widgets.legend import Legend
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.gui.widgets.video_button import VideoButton
from napari_cellfate.movie.movie import Movie

STATE, LINEAGE = "state", "lineage"
TOOLTIP = "What the cells, their tracks and the lineage tree are coloured by"
EVENT_KEY = "Events: ★ change of state   ◆ division   ✕ track ends"
CHOOSER_WIDTH = 350


class Colours(Column):
    """A feature chooser with the legend below it, or with `wide` beside it."""

    def __init__(self, session: Session, *, wide: bool = False) -> None:
        super().__init__()
        self._session, self.task = session, TaskBar(session)
        self._parts: dict[str, Colouring] = {}
        self._feature = STATE
        self.feature, self.part = Chooser(TOOLTIP), Chooser("The part of this feature to show")
        self._rows, legend = (
            Rows({"Colour cells by": self.feature, "Part": self.part}),
            Legend(session),
        )
        if wide:
            self._rows.setFixedWidth(CHOOSER_WIDTH)
            self.add(create_row(self._rows, legend), self.task)
        else:
            # A change of colouring cancels `task`, and must not cancel an export.
            export_task = TaskBar(session)
            self.save_video = VideoButton(session, export_task)
            self.add(self._rows, create_row(legend, self.save_video), Text(EVENT_KEY))
            self.add(self.task, export_task)
        self.feature.currentTextChanged.connect(self._on_feature_chosen)
        self.part.currentTextChanged.connect(self._on_part_chosen)
        session.colouring_changed.connect(self._refresh_options)
        self._refresh_options()

    def _refresh_options(self) -> None:
        """Show the session's colouring, which another dock or a change of the movie may replace."""
        movie, colouring = self._session.movie, self._session.colouring
        self.task.drop()
        if colouring not in self._parts.values():
            self._parts = {}
            self._feature = (
                colouring.title if colouring and not self._session.coloured_by_state else STATE
            )
        features = available_features(movie) if movie else []
        names = dict.fromkeys([STATE, LINEAGE, *features, self._feature])
        self.feature.set_options(names, self._feature)
        self._rows.show_row(self.part, len(self._parts) > 1)

    def _on_feature_chosen(self, name: str) -> None:
        movie, result = self._session.movie, self._session.analysis.results.get("hazard")
        if name == STATE or movie is None:
            self._session.set_colouring(None)
            return

        def show_colourings(parts: dict[str, Colouring]) -> None:
            self._parts, self._feature = parts, name
            self.part.set_options(parts)
            self._on_part_chosen(self.part.currentText())

        # The rings, the window and the new state are then those that were fitted.
        settings = result.settings if result else None
        self.task.run(
            f"Computing {name}",
            partial(_compute_colourings, movie, name, settings),
            show_colourings,
        )

    def _on_part_chosen(self, title: str) -> None:
        self._session.set_colouring(self._parts[title])


def _compute_colourings(
    movie: Movie, name: str, settings: FeatureSettings | None, runner: Runner
) -> dict[str, Colouring]:
    if name == LINEAGE:
        founders, codes = np.unique(movie.cells["lineage"], return_inverse=True)
        names = [str(founder) for founder in movie.cells["id"].take(founders)]
        return {name: Colouring.from_categories("Lineage of cell", codes[movie.cell], names)}
    values_by_title = compute_display_values(movie, name, settings, runner)
    return {
        title: Colouring.from_values(title, values) for title, values in values_by_title.items()
    }
