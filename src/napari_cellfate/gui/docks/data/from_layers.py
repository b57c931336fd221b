"""Choose Tracks, Image and Labels layers that are already in the viewer."""

from typing import Any

from napari.utils.notifications import show_error

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.docks.data.importer import has_unlinked_masks
from napari_cellfate.gui.docks.data.opener import Opener
from napari_cellfate.gui.docks.data.unattached_layers import (
    find_unattached_stacks,
    find_unattached_tracks,
)
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    CollapsibleSection,
    Rows,
    Text,
    create_button,
    create_row,
)
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.tracking.settings import LinkSettings

NONE, CURRENT, IN_MASKS = "none", "those of the current movie", "the masks' values"
NO_MASKS = (
    "An image needs tracks or masks. A plugin such as cellpose-napari, stardist-napari or "
    "micro-sam makes a Labels layer, which can then be linked here."
)
NO_LINEAGE = (
    "The tracks are the masks' values, which say nothing about divisions. Link the masks to find "
    "the lineage, or drop a file of tracks."
)
TOOLTIPS = {
    "Tracks": "A Tracks layer; its graph is the lineage, and its features are measurements",
    "Image": "Image layers of one shape are the channels of one image",
    "Masks": "A Labels layer. Its masks are matched to the tracks by position",
}


class LayerChooser(CollapsibleSection):
    """Drop-down lists of the unattached layers. It is hidden while there is nothing to use."""

    def __init__(self, session: Session, opener: Opener) -> None:
        self.choosers = {title: Chooser(tooltip) for title, tooltip in TOOLTIPS.items()}
        self.use = create_button(
            "Use these layers", "Make a movie of them, or add them to this one", self._use_layers
        )
        self.link = create_button(
            "Link masks", "Make a movie of masks that have no tracks yet", self._link_masks
        )
        self.link_form, self.hint = SettingsForm(LinkSettings), Text(NO_MASKS)
        rows, buttons = Rows(self.choosers), create_row(self.use, self.link)
        self._rows, self.lineage_hint = rows, Text(NO_LINEAGE)
        super().__init__(
            "Layers in the viewer",
            self.lineage_hint,
            rows,
            self.link_form,
            buttons,
            self.hint,
            opened=True,
        )
        self._session, self._opener = session, opener
        self._options: dict[str, dict[str, Any]] = {}

    def refresh(self) -> None:
        layers, analysis = self._session.viewer.layers, self._session.analysis
        available: dict[str, dict[str, Any]] = {
            "Tracks": {layer.name: layer for layer in find_unattached_tracks(layers)},
            "Image": {
                stack.name: stack for stack in find_unattached_stacks(layers, analysis, masks=False)
            },
            "Masks": {
                stack.name: stack for stack in find_unattached_stacks(layers, analysis, masks=True)
            },
        }
        fallbacks = {
            "Tracks": [CURRENT] * bool(analysis.entries) + [IN_MASKS] * bool(available["Masks"])
        }
        for title, chooser in self.choosers.items():
            names = [*available[title], *fallbacks.get(title, [NONE])] or [NONE]
            new = [name for name in available[title] if name not in self._options.get(title, ())]
            chooser.set_options(names, new[0] if new else None)
        self._options = available
        self.use.setEnabled(bool(available["Tracks"] or fallbacks["Tracks"]))
        is_unlinked = has_unlinked_masks(self._session.entry) and not available["Masks"]
        for widget in (self.link, self.link_form):
            widget.setVisible(is_unlinked or bool(available["Masks"]))
        for widget in (self._rows, self.use):
            widget.setVisible(any(available.values()))
        self.lineage_hint.setVisible(is_unlinked)
        self.hint.setVisible(not self.use.isEnabled())
        self.setVisible(is_unlinked or any(available.values()))

    def _use_layers(self) -> None:
        names = {title: chooser.currentText() for title, chooser in self.choosers.items()}
        tracks, image, masks = (self._options[title].get(names[title]) for title in TOOLTIPS)
        self._opener.import_layers(tracks, image, masks, new=names["Tracks"] != CURRENT)

    def _link_masks(self) -> None:
        image, masks = (
            self._options[title].get(self.choosers[title].currentText())
            for title in ("Image", "Masks")
        )
        try:
            if masks:
                self._opener.link_layers(image, masks, self.link_form.value)
            else:
                self._opener.link_current_movie(self.link_form.value)
        except CellfateError as error:
            show_error(str(error))
