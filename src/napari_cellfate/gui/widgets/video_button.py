"""The button that exports the current movie as the viewer shows it."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QPushButton, QSizePolicy

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.export.frame_renderer import ChannelStyle
from napari_cellfate.gui.export.settings import VideoSettings
from napari_cellfate.gui.export.video import export_video, resolve_frame_range
from napari_cellfate.gui.layers.factories import get_full_resolution_data
from napari_cellfate.gui.layers.frames import ChannelArray
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import set_tooltip
from napari_cellfate.gui.widgets.export_dialog import ExportDialog, Writer
from napari_cellfate.gui.widgets.task_bar import TaskBar

VIDEO_FORMATS = {"MP4": ".mp4", "GIF": ".gif"}
DESCRIPTION = (
    "Saves the whole field as MP4 or GIF, with the present colours and contrast, a legend, "
    "a time stamp and a scale bar."
)


class VideoButton(QPushButton):
    """Opens the export dialog. Progress, Cancel and errors appear on `task`."""

    def __init__(self, session: Session, task: TaskBar) -> None:
        super().__init__("Save movie…")
        self._session, self._task = session, task
        set_tooltip(self, DESCRIPTION)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.clicked.connect(self._open_dialog)
        task.busy_changed.connect(self.setDisabled)

    def _open_dialog(self) -> None:
        if (movie := self._session.recorded) is not None:
            settings = VideoSettings(
                first_frame=int(movie.frames[0]),
                last_frame=int(movie.frames[-1]),
                cell_style="outlines" if self._session.shows_outlines else "filled",
            )
            ExportDialog(
                self._task, "movie", DESCRIPTION, VIDEO_FORMATS, settings, self._create_writer
            ).open()

    def _create_writer(self, settings: VideoSettings) -> Writer:
        session, movie = self._session, self._session.recorded
        if movie is None or session.colouring is None:
            raise CellfateError("The movie has been closed.")
        resolve_frame_range(movie, settings)
        channels = []
        names = movie.image.channels if movie.image else ()
        for position, layer in enumerate(session.overlay.find_image_layers(movie)):
            # The user's own layers hold plain arrays, and gave their names to the channels.
            index = names.index(layer.name) if layer.name in names else position
            if isinstance(data := get_full_resolution_data(layer), ChannelArray):
                index = data.channel
            if layer.visible:
                colours = layer.colormap.map(np.linspace(0, 1, 256) ** layer.gamma)[:, :3]
                low, high = map(float, layer.contrast_limits)
                channels.append(ChannelStyle(index, (low, high), colours * layer.opacity))
        inputs = session.analysis.inputs
        return partial(export_video, movie, session.colouring, channels, settings, inputs)
