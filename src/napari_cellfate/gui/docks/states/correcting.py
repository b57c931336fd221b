"""Correct the selected cells, and list the corrections corrections."""

import pandas as pd

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import format_list
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    Column,
    Text,
    create_button,
    create_row,
    set_tooltip,
)
from napari_cellfate.gui.widgets.history import HistoryButton
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.states.changes import find_nearest_row
from napari_cellfate.states.corrections import REASONS, Action, Correction

NO_CELL = "Click a cell in the image or in the lineage tree to correct it."


class CorrectionPanel(Column):
    def __init__(self, session: Session, task: TaskBar) -> None:
        super().__init__()
        self._session, self._task = session, task
        self._listed: tuple[Correction, ...] | None = None
        self.selected = Text()
        self.state = Chooser("The state whose onset is corrected")
        self.set_onset = create_button(
            "Starts in this frame",
            "Move the cell's onset of this state to the frame on show, or give it one there. "
            "Its descendants follow",
            lambda: self._add_correction("set onset", self.state.currentText()),
        )
        self.remove_onset = create_button(
            "No onset",
            "Remove the cell's onset of this state that is nearest to the frame on show",
            lambda: self._add_correction("remove onset", self.state.currentText()),
        )
        self.exclude = create_button(
            "",
            "An excluded cell is never at risk, but is still a neighbour",
            self._toggle_exclusion,
        )
        self.exclude_lineage = create_button(
            "",
            "The same, for the founder and all its descendants",
            lambda: self._toggle_exclusion("lineage"),
        )
        self.ending = Chooser("Why the track ends. A lost or departed cell is no disappearance")
        self.ending.activated.connect(lambda index: self._add_correction("ending", REASONS[index]))
        self.table = Table(max_rows=4)
        set_tooltip(self.table, "This movie's corrections, the latest first. Click one to go to it")
        self.table.chosen.connect(self._show_correction)
        self.undo, self.redo = HistoryButton(session), HistoryButton(session, redo=True)
        self.withdraw = create_button(
            "Withdraw", "Take back the highlighted correction", self._remove_correction
        )
        self._onsets = create_row(self.state, self.set_onset, self.remove_onset)
        self._tools = Column(
            self._onsets, create_row(self.exclude, self.exclude_lineage, self.ending)
        )
        self.add(
            self.selected, self._tools, self.table, create_row(self.undo, self.redo, self.withdraw)
        )
        session.selection_changed.connect(self._show_selection)

    def refresh(self) -> None:
        session = self._session
        assert session.entry is not None
        states, corrections = session.entry.shown.states, session.entry.corrections
        self._onsets.setVisible(states is not None)
        if states is not None and states.names:
            kept = self.state.currentText() in states.names
            self.state.set_options(states.names, None if kept else states.names[-1])
        if corrections is not self._listed:
            self._listed = corrections
            self.table.show_table(pd.DataFrame({"corrections": list(map(str, corrections[::-1]))}))
            self.table.setVisible(bool(corrections))
            self.withdraw.setEnabled(False)
        self._show_selection()

    def _show_selection(self) -> None:
        movie, cells = self._session.recorded, list(self._session.selection.cells)
        self._tools.setEnabled(bool(cells))
        text, ending, excluded = NO_CELL, "unknown", (False, False)
        if movie is not None and cells:
            selected, first = movie.cells.iloc[cells], cells[0]
            text = f"Cells {format_list(selected['id'])}"
            if len(cells) == 1:
                born, last = movie.frame[[movie.first_rows[first], movie.last_rows[first]]]
                text = f"Cell {selected['id'].iloc[0]}, frames {born} to {last}"
            relatives = movie.cells["lineage"] == selected["lineage"].iloc[0]
            excluded = selected["excluded"].all(), movie.cells["excluded"][relatives].all()
            ending = selected["ending"].iloc[0]
        self.selected.setText(text)
        self.exclude.setText("Include cell" if excluded[0] else "Exclude cell")
        self.exclude_lineage.setText("Include lineage" if excluded[1] else "Exclude lineage")
        endings = REASONS if ending in REASONS else (ending,)
        self.ending.set_options((f"End: {reason}" for reason in endings), f"End: {ending}")
        self.ending.setEnabled(ending in REASONS)

    def _toggle_exclusion(self, scope: str = "") -> None:
        pressed = self.exclude_lineage if scope else self.exclude
        self._add_correction(
            "include" if pressed.text().startswith("Include") else "exclude", scope
        )

    def _add_correction(self, action: Action, value: str) -> None:
        session = self._session
        assert session.recorded is not None
        ids = session.recorded.cells["id"].iloc[list(session.selection.cells)]
        index, corrections = (
            session.index,
            [Correction(action, id, session.frame, value) for id in ids],
        )

        def add_corrections(analysis: Analysis, _: object) -> Analysis:
            for correction in corrections:
                analysis = analysis.with_correction(index, correction)
            return analysis

        self._task.change(str(corrections[0]), add_corrections)

    def _show_correction(self, position: int) -> None:
        movie = self._session.recorded
        assert movie is not None and self._listed is not None
        correction = self._listed[-1 - position]
        self._session.show_detection(
            find_nearest_row(movie, correction.find_cell_index(movie), correction.frame)
        )
        self.withdraw.setEnabled(True)

    def _remove_correction(self) -> None:
        index, kept = self._session.index, list(self._listed or ())
        withdrawn = kept.pop(-1 - self.table.currentIndex().row())
        self._task.change(
            f"Withdraw: {withdrawn}", lambda analysis, _: analysis.with_corrections(index, kept)
        )
