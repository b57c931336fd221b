"""The Types dock."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QTabBar

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.gui.docks.cell_types.blocks import BlocksPage
from napari_cellfate.gui.docks.cell_types.compare import ComparePage
from napari_cellfate.gui.docks.cell_types.embed import EmbedPage
from napari_cellfate.gui.docks.cell_types.inputs import CONTACTS, Inputs
from napari_cellfate.gui.docks.cell_types.layers import StandaloneScene
from napari_cellfate.gui.docks.cell_types.page import Page
from napari_cellfate.gui.docks.cell_types.view import CircuitView
from napari_cellfate.gui.widgets.basic import (
    CollapsibleSection,
    Column,
    Text,
    call_later,
    create_button,
)
from napari_cellfate.gui.widgets.dock import Dock

PAGES: tuple[type[Page], ...] = (BlocksPage, EmbedPage, ComparePage)
COLLAPSE_MILLISECONDS = 100
"""For the layout to close up, before anything is scrolled into view."""
NO_CIRCUIT = (
    "No circuit is open. Choose its cells and edges, or build one from the contacts in a movie; "
    "or try File > Open Sample > Cell Fate > Layered circuit."
)


class TypesDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.view = CircuitView.from_session(self.session)
        self._circuit: Circuit | None = None
        self.about, self.inputs = Text(NO_CIRCUIT), Inputs(self.session, self.task)
        self.source = CollapsibleSection(
            "Circuit", self.inputs, opened=self.session.analysis.circuit is None
        )
        self.restore = create_button(
            "Show the cells again", "Bring back the circuit's layers", self.view.rebuild_layers
        )
        self.pages = [page(self.session, self.task, self.view) for page in PAGES]
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        for page in self.pages:
            self.tabs.addTab(page.title)
        self._models = Column(self.tabs, *self.pages)
        self.add(self.about, self.source, self.restore, self._models)
        self.tabs.currentChanged.connect(self._switch_page)
        self.session.layers_changed.connect(self._update_restore_button)
        for page in self.pages:
            page.fitted.connect(self._reveal_result)
        self._switch_page()
        self.refresh()

    def refresh(self) -> None:
        circuit = self.session.analysis.circuit
        if circuit is not self._circuit and circuit is not None:
            for page in self.pages:
                page.show_circuit(circuit)
        if circuit is not self._circuit or circuit is None:
            self.about.setText(NO_CIRCUIT if circuit is None else _describe_circuit(circuit))
            if circuit is not None and circuit.copresence is not None:
                self.inputs.source.setCurrentText(CONTACTS)
        self._circuit = circuit
        self._models.setVisible(circuit is not None)
        self.inputs.refresh()
        self._update_restore_button()

    def _switch_page(self) -> None:
        for index, page in enumerate(self.pages):
            page.in_front = index == self.tabs.currentIndex()
            page.setVisible(page.in_front)
        self.view.suggest_links()
        self.pages[self.tabs.currentIndex()].show_result()

    def _reveal_result(self, results: Any) -> None:
        self.source.set_open(False)
        call_later(self, partial(self.reveal, results), COLLAPSE_MILLISECONDS)

    def _update_restore_button(self) -> None:
        scene = self.view.scene
        self.restore.setVisible(
            isinstance(scene, StandaloneScene) and scene.cells not in self.session.viewer.layers
        )


def _describe_circuit(circuit: Circuit) -> str:
    links = [
        f"{len(r.keys):,} links in '{r.name}' ({'directed' if r.directed else 'undirected'})"
        for r in circuit.relations
    ]
    return " ".join(
        [f"{circuit.name}: {len(circuit):,} cells; {', '.join(links)}.", *circuit.notes]
    )
