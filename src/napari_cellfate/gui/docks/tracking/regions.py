"""The panel that turns Shapes and Labels layers into named regions."""

from typing import Any

import numpy as np
from napari.layers import Labels, Shapes
from qtpy.QtWidgets import QLineEdit

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.docks.tracking.region_layers import prepare_region
from napari_cellfate.gui.layers.factories import ROLE, get_layer_transform
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    CollapsibleSection,
    Rows,
    create_button,
    create_row,
    set_tooltip,
)
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.io.regions import attach_region
from napari_cellfate.movie.regions import RegionRole

ROLES: dict[str, RegionRole] = {
    "features: distance and inside": "feature",
    "exclude its cells from risk": "exclude",
    "the tissue's outline": "outline",
}


class RegionPanel(CollapsibleSection):
    """A region is a copy of its layer, so the button must be pressed again after more drawing."""

    def __init__(self, session: Session, task: TaskBar) -> None:
        self.layer, self.role = (
            Chooser("A Shapes or Labels layer"),
            Chooser("What the region is for"),
        )
        self.role.set_options(ROLES)
        self.name = QLineEdit()
        set_tooltip(self.name, "The name in the features distance:NAME and inside:NAME")
        self.layer.currentTextChanged.connect(self.name.setPlaceholderText)
        self.draw = create_button(
            "Draw…", "Add a Shapes layer that holds for all frames", self._add_shapes_layer
        )
        self.use = create_button(
            "Use as region",
            "Copy the layer as it is now, in place of a region of that name",
            lambda: task.run_or_show_error(self._add_region),
        )
        self.existing = Chooser("This movie's regions. Colour by one of their features to see them")
        self.remove = create_button("Remove", "Remove this region", self._remove_region)
        self._existing_row = create_row(self.existing, self.remove)
        rows = Rows({"Layer": self.layer, "Name": self.name, "Use for": self.role})
        super().__init__(
            "Regions", rows, create_row(self.draw, self.use), self._existing_row, opened=True
        )
        self._session, self._task = session, task
        self._layers: dict[str, Any] = {}

    def refresh(self) -> None:
        layers = {
            layer.name: layer
            for layer in self._session.viewer.layers
            if isinstance(layer, Shapes | Labels)
            and layer.metadata.get(ROLE, "region") in ("region", "masks")
        }
        self.layer.set_options(
            layers, next((name for name in layers if name not in self._layers), None)
        )
        self._layers = layers
        self.name.setPlaceholderText(self.layer.currentText())
        self.use.setEnabled(bool(layers))
        regions = self._session.recorded.regions if self._session.recorded else ()
        self.existing.set_options(map(str, regions))
        self._existing_row.setVisible(bool(regions))

    def _add_shapes_layer(self) -> None:
        assert self._session.recorded is not None
        transform = get_layer_transform(self._session.recorded.calibration, 2)
        layer = self._session.viewer.add_shapes(
            name=self.name.text().strip() or "region",
            ndim=2,
            face_color=np.array([0.34, 0.71, 0.91, 0.4]),
            edge_color="white",
            metadata={ROLE: "region"},
            **{key: values[1:] for key, values in transform.items()},
        )
        layer.mode = "add_polygon_lasso"

    def _add_region(self) -> None:
        scene, index = self._session.overlay.viewport.scene, self._session.index
        if scene is None:
            raise CellfateError("The movie's layers are not ready. Wait until they are shown.")
        layer, role = self._layers[self.layer.currentText()], ROLES[self.role.currentText()]
        name = self.name.text().strip() or layer.name
        build = prepare_region(layer, scene.selection.layer, scene.movie, name, role)

        def show_features() -> None:
            layer.metadata[ROLE] = "region"
            self._task.show_message(f"distance:{name} and inside:{name} are now features.")

        self._task.change(
            f"Add the region {name}",
            lambda analysis, runner: analysis.with_regions(
                index, attach_region(analysis.entries[index].source, build(runner)).regions
            ),
            show_features,
        )

    def _remove_region(self) -> None:
        assert self._session.recorded is not None
        index, kept = self._session.index, list(self._session.recorded.regions)
        removed = kept.pop(self.existing.currentIndex())
        self._task.change(
            f"Remove the region {removed.name}",
            lambda analysis, _: analysis.with_regions(index, kept),
        )
