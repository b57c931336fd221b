"""Encode RGB frames as MP4 or GIF with PyAV, whose wheels include FFmpeg."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.filter
import numpy as np

CODECS = {
    # 4:2:0 H.264 is the form that presentation programs and browsers play.
    ".mp4": ("libx264", "yuv420p", {"crf": "16", "preset": "fast", "colorspace": "smpte170m"}),
    ".gif": ("gif", "pal8", {}),
}


def encode_frames(frames: Iterable[np.ndarray], path: Path, frames_per_second: int) -> None:
    """Write uint8 `frames` of shape (height, width, 3), with the codec for the suffix of `path`."""
    codec, pixel_format, options = CODECS[path.suffix.lower()]
    with path.open("wb") as file, av.open(file, "w", path.suffix.lower()[1:]) as container:
        stream: Any = container.add_stream(codec, frames_per_second, dict(options))
        for index, pixels in enumerate(frames):
            if index == 0:
                context = stream.codec_context
                (context.height, context.width), context.pix_fmt = pixels.shape[:2], pixel_format
            picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            picture.pts, picture.time_base = index, Fraction(1, frames_per_second)
            container.mux(
                stream.encode(_convert_to_palette(picture) if codec == "gif" else picture)
            )
        container.mux(stream.encode())


def _convert_to_palette(picture: av.VideoFrame) -> Any:
    """Return `picture` with its own optimal palette of 256 colours, as GIF requires."""
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=picture.width,
        height=picture.height,
        format=picture.format,
        time_base=picture.time_base,
    )
    split, palette = graph.add("split"), graph.add("palettegen")
    quantiser = graph.add("paletteuse", "dither=none")
    graph.link_nodes(source, split, quantiser, graph.add("buffersink"))
    split.link_to(palette, 1)
    palette.link_to(quantiser, 0, 1)
    graph.configure()
    graph.push(picture)
    graph.push(None)
    return graph.pull()
