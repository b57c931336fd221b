"""The Lineage dock."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy, QSplitter

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.docks.lineage.figure import select_cells, write_tree
from napari_cellfate.gui.docks.lineage.layout import TreeLayout
from napari_cellfate.gui.docks.lineage.trace import Trace
from napari_cellfate.gui.docks.lineage.tree import Tree
from napari_cellfate.gui.export.settings import TreeSettings
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.widgets.basic import create_button, create_row, set_tooltip
from napari_cellfate.gui.widgets.colour_picker import Colours
from napari_cellfate.gui.widgets.dock import NO_MOVIE, Dock
from napari_cellfate.gui.widgets.export_dialog import ExportDialog, Writer
from napari_cellfate.gui.widgets.saving import FIGURES, save_table
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.gui.widgets.video_button import VideoButton
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.changes import build_cell_table, find_nearest_row

TREE_DESCRIPTION = (
    "Saves the tree in its present colours, with editable text in PDF and SVG. "
    "Its data are saved beside it, as NAME-data.csv."
)
WIDTHS = [500, 280, 300]
MAX_WIDGET_SIZE = 2**24 - 1


class LineageDock(Dock):
    """The tree, the trace and the table show the session's one selection, and set it."""

    at_bottom = True

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self._build_job = LatestJob(session.jobs, self)
        self._movie: Movie | None = None
        self.tree, self.trace, self.table = Tree(session), Trace(session), Table()
        set_tooltip(self.table, "Each cell and its first change of state. Click one to go to it")
        self.table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.table.chosen.connect(self._show_cell)
        self.save_table = create_button("Save cells…", "Save the table of cells", self._ask_table)
        self.save_table.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        views = QSplitter(Qt.Orientation.Horizontal)
        for view in (create_row(self.tree, self.tree.scroll_bar), self.trace, self.table):
            views.addWidget(view)
        views.setSizes(WIDTHS)
        views.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.colours = Colours(session, wide=True)
        self.save_tree = create_button("Save tree…", TREE_DESCRIPTION, self._open_tree_dialog)
        self.save_tree.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.task.busy_changed.connect(self.save_tree.setDisabled)
        self.save_video = VideoButton(session, self.task)
        self.add(create_row(self.colours, self.save_video, self.save_tree, self.save_table), views)
        session.selection_changed.connect(self._highlight_selection)
        self.refresh()

    def refresh(self) -> None:
        movie, layout = self.session.recorded, self.tree.tree
        self.set_empty("" if movie else NO_MOVIE)
        if movie is self._movie:
            return
        self._movie = movie
        self._build_job.cancel()
        if layout and (movie is None or movie.detections is not layout.movie.detections):
            layout = self.tree.tree = self.trace.tree = None
            self.table.setEnabled(False)
        if movie is not None:
            self.trace.setVisible(movie.states is not None)
            self._build_job.run(
                partial(_build_layout_and_table, movie, layout), self._show, self.task.show_error
            )

    def _show(self, prepared: tuple[TreeLayout, pd.DataFrame]) -> None:
        layout, table = prepared
        if layout is not self.tree.tree:
            self.tree.show_layout(layout)
            self.trace.show_layout(layout)
        self.trace.draw()
        scrolled = self.table.verticalScrollBar().value()
        self.table.show_table(table)
        self.table.setMinimumHeight(0)
        self.table.setMaximumHeight(MAX_WIDGET_SIZE)
        self.table.setEnabled(True)
        self.table.verticalScrollBar().setValue(scrolled)
        self._highlight_selection()

    def _highlight_selection(self) -> None:
        cells = self.session.selection.cells
        self.table.mark(cells[0] if cells else None)

    def _show_cell(self, cell: int) -> None:
        """Go to `cell` at its change of state, or else at its nearest frame to the current one."""
        movie, change = self.session.recorded, self.table.table.iloc[cell].get("in_frame")
        assert movie is not None
        frame = self.session.frame if pd.isna(change) else change
        self.session.show_detection(find_nearest_row(movie, cell, frame))

    def _open_tree_dialog(self) -> None:
        ExportDialog(
            self.task, "tree", TREE_DESCRIPTION, FIGURES, TreeSettings(), self._create_tree_writer
        ).open()

    def _create_tree_writer(self, settings: TreeSettings) -> Writer:
        session, layout = self.session, self.tree.tree
        if layout is None or session.recorded is None or session.colouring is None:
            raise CellfateError("The tree is not ready. Wait until it is shown.")
        # The layout outlives corrections, so its own movie may lack the latest exclusions.
        layout = replace(layout, movie=session.recorded)
        y_range = self.tree.viewRange()[1]
        cells = select_cells(layout, settings.lineages, y_range, session.selection.cells)
        inputs = session.analysis.inputs
        return partial(write_tree, layout, cells, session.colouring, settings, inputs)

    def _ask_table(self) -> None:
        save_table(self.task, self.table.table, "cells", self.session.analysis.inputs)


def _build_layout_and_table(
    movie: Movie, layout: TreeLayout | None, _: object
) -> tuple[TreeLayout, pd.DataFrame]:
    return layout or TreeLayout.from_movie(movie), build_cell_table(movie)
