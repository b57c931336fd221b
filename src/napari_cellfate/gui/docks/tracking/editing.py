"""The panel that steps through the suspects and edits the lineage."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QPushButton

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.layers.factories import ROLE
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    CollapsibleSection,
    Text,
    create_button,
    create_heading,
    create_row,
)
from napari_cellfate.gui.widgets.history import HistoryButton
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.movie.lineage_edit import EditAction, LineageEdit
from napari_cellfate.movie.movie import Movie
from napari_cellfate.tracking.review import list_suspects, suggest_edit

EDIT_BUTTONS: dict[EditAction, tuple[str, str, int, str]] = {
    "cut": ("Cut", "C", 1, "Start a new track in the frame on show"),
    "delete": ("Delete", "D", 1, "Remove the cell's detection in the frame on show"),
    "delete track": ("Delete track", "Shift+D", 1, "Remove all detections of the cell"),
    "join": ("Join", "J", 2, "Make the two tracks one cell"),
    "swap": ("Swap", "X", 2, "Exchange the two tracks from the frame on show"),
    "set mother": ("Set mother", "M", 2, "Make the cell that appears first the other's mother"),
    "remove mother": ("No mother", "U", 1, "Make the cell a founder"),
}
"""The label, key, number of selected cells and tooltip of each edit."""
HINT = "Click a cell in the image or the tree, and Shift-click a second one."


class EditPanel(CollapsibleSection):
    """Its keys are active unless the user works on a layer of their own."""

    def __init__(self, session: Session, task: TaskBar) -> None:
        super().__init__("Mend the tracks", opened=True)
        self._session, self._task, self._job = session, task, LatestJob(session.jobs, self)
        self._shortcuts: list[QShortcut] = []
        self._movie: Movie | None = None
        self._suspects: pd.DataFrame | None = None
        self._position, self._resumes = -1, False
        self.suggestion: LineageEdit | None = None
        self.status, self.proposal, self.selected = Text(), Text(), Text()
        self.suspects, self.log = Table(5), Table(3)
        self.suspects.chosen.connect(self._show_suspect)
        self.back = self._create_button(
            "Back", "B", "Go to the previous suspect", partial(self._move_to_suspect, -1)
        )
        self.next = self._create_button(
            "Next", "N", "Go to the next suspect", partial(self._move_to_suspect, 1)
        )
        self.fix = self._create_button(
            "Fix", "F", "Make the suggested edit, and go on", self._apply_suggestion
        )
        self.keep = self._create_button(
            "Keep", "K", "Confirm the link as it is, and go on", self._confirm_suspect
        )
        self.buttons = {
            action: self._create_button(label, key, tip, partial(self._edit_selection, action))
            for action, (label, key, _, tip) in EDIT_BUTTONS.items()
        }
        self.undo, self.redo = HistoryButton(session), HistoryButton(session, redo=True)
        buttons = list(self.buttons.values())
        self.body.add(
            self.status,
            self.suspects,
            self.proposal,
            create_row(self.back, self.next, self.fix, self.keep),
        )
        self.body.add(
            create_heading("Edit the selection"),
            self.selected,
            create_row(*buttons[:3]),
            create_row(*buttons[3:]),
        )
        self.body.add(self.log, create_row(self.undo, self.redo))
        session.selection_changed.connect(self._show_selection)
        session.viewer.layers.selection.events.active.connect(self._update_shortcuts)
        self._update_shortcuts()

    def _create_button(
        self, label: str, key: str, tip: str, action: Callable[[], None]
    ) -> QPushButton:
        button = create_button(f"{label} ({key})", tip, action)
        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.setAutoRepeat(False)
        shortcut.activated.connect(button.click)
        self._shortcuts.append(shortcut)
        return button

    def _update_shortcuts(self) -> None:
        active = self._session.viewer.layers.selection.active
        for shortcut in self._shortcuts:
            shortcut.setEnabled(active is None or active.metadata.get(ROLE, "region") != "region")

    def refresh(self) -> None:
        movie = self._session.recorded
        if movie is self._movie:
            return
        self._position, self._resumes = -1, False
        self._movie, self._suspects = movie, None
        self._set_suggestion(None, has_suspect=False)
        self._job.cancel()
        if movie is None:
            return
        self.suspects.setEnabled(False)
        self.status.setText("Listing the suspects…")
        self._job.run(lambda _: list_suspects(movie), self._show_suspects, self.status.setText)
        self.log.show_table(pd.DataFrame({"edits": list(map(str, movie.edits[::-1]))}))
        self.log.setVisible(bool(movie.edits))
        self._show_selection()

    def _show_suspects(self, suspects: pd.DataFrame) -> None:
        self._suspects, event_count = suspects, (suspects["event"] != "").sum()
        self.status.setText(
            f"Suspects: {len(suspects):,}. Those at an event come first: {event_count:,}."
        )
        self.suspects.show_table(suspects[["problem", "event", "cell", "frame", "detail"]])
        self.suspects.setEnabled(True)
        self.suspects.setVisible(len(suspects) > 0)
        if self._resumes:
            self._resumes = False
            self._move_to_suspect(0)

    def _move_to_suspect(self, offset: int) -> None:
        if self._suspects is not None and len(self._suspects):
            self._show_suspect(int(np.clip(self._position + offset, 0, len(self._suspects) - 1)))

    def _show_suspect(self, position: int) -> None:
        assert self._suspects is not None and self._movie is not None
        self._position, suspect = position, self._suspects.iloc[position]
        self.suspects.mark(position)
        self._session.show_detection(int(suspect["row"]))
        suggestion = suggest_edit(self._movie, suspect["problem"], int(suspect["row"]))
        self._set_suggestion(suggestion, has_suspect=True)
        if suggestion and suggestion.other:
            self._session.select(
                map(self._movie.find_cell_index, (suggestion.cell, suggestion.other))
            )

    def _set_suggestion(self, suggestion: LineageEdit | None, *, has_suspect: bool) -> None:
        self.suggestion = suggestion
        self.proposal.setText(f"If it is wrong: {suggestion}." if suggestion else "")
        self.fix.setEnabled(suggestion is not None)
        self.keep.setEnabled(has_suspect)

    def _show_selection(self) -> None:
        movie, cells = self._session.recorded, list(self._session.selection.cells)
        for action, button in self.buttons.items():
            button.setEnabled(len(cells) == EDIT_BUTTONS[action][2])
        spans = [
            f"Cell {movie.cells['id'].iloc[cell]}, frames {movie.frame[movie.first_rows[cell]]} "
            f"to {movie.frame[movie.last_rows[cell]]}."
            for cell in cells[:2]
            if movie is not None
        ]
        self.selected.setText(" ".join(spans) or HINT)

    def _apply_suggestion(self) -> None:
        assert self.suggestion is not None
        self._apply_edit(self.suggestion, resumes=True)

    def _confirm_suspect(self) -> None:
        assert self._suspects is not None
        suspect = self._suspects.iloc[self._position]
        self._apply_edit(LineageEdit("confirm", suspect["cell"], suspect["frame"]), resumes=True)

    def _edit_selection(self, action: EditAction) -> None:
        assert self._movie is not None
        # Cells are numbered by birth, so a daughter comes before her mother here.
        cell, *other = self._movie.cells["id"].iloc[sorted(self._session.selection.cells)[::-1]]
        self._apply_edit(LineageEdit(action, cell, self._session.frame, *other), resumes=False)

    def _apply_edit(self, edit: LineageEdit, *, resumes: bool) -> None:
        """Make `edit`, and then go to the next suspect or else select the edited cell."""
        if self._task.busy:
            return
        index, position = self._session.index, self._position

        def continue_review() -> None:
            self._position, self._resumes = position - (not resumes), resumes
            if not resumes and (movie := self._session.recorded) is not None:
                with suppress(CellfateError):
                    self._session.select([movie.find_cell_index(edit.other or edit.cell)])

        self._task.change(
            str(edit), lambda analysis, _: analysis.with_edit(index, edit), continue_review
        )
