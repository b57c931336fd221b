"""The colours of napari's theme, for plots, which Qt's style sheets do not affect."""

from dataclasses import dataclass

from napari.utils.theme import get_theme


@dataclass(frozen=True)
class Theme:
    background: str
    text: str
    faint: str
    """The colour of grids and axes."""

    @classmethod
    def from_name(cls, name: str) -> Theme:
        theme = get_theme(name)
        return cls(*(c.as_hex() for c in (theme.background, theme.text, theme.secondary)))
