"""The record of one manual change to a lineage."""

from dataclasses import dataclass
from typing import Literal

from napari_cellfate.common.errors import CellfateError, format_list

type EditAction = Literal[
    "cut", "join", "swap", "set mother", "remove mother", "delete", "delete track", "confirm"
]
DESCRIPTIONS = {
    "cut": "Cut cell {cell} before frame {frame}",
    "join": "Join cells {cell} and {other}",
    "swap": "Swap cells {cell} and {other} from frame {frame}",
    "set mother": "Make cell {other} the mother of cell {cell}",
    "remove mother": "Remove the mother of cell {cell}",
    "delete": "Delete cell {cell} in frame {frame}",
    "delete track": "Delete cell {cell} in all frames",
    "confirm": "Confirm cell {cell} in frame {frame}",
}


@dataclass(frozen=True)
class LineageEdit:
    """One manual change to the links of a movie.

    Parameters
    ----------
    action : str
        "cut" starts a new track at `frame`. "join" makes `cell` and `other` one cell. "swap"
        exchanges their tracks from `frame` on. "set mother" makes `other` divide just before `cell`
        appears, and "remove mother" makes `cell` a founder. "delete" removes the detection in
        `frame`, and "delete track" all of them. "confirm" only takes it off the suspects.
    cell : str
        The cell's id, after all earlier edits.
    frame : int, default 0
        The frame, for "cut", "swap", "delete" and "confirm".
    other : str, default ""
        The second cell's id, for "join", "swap" and "set mother".

    Raises
    ------
    CellfateError
        If `action` is unknown.
    """

    action: EditAction
    cell: str
    frame: int = 0
    other: str = ""

    def __post_init__(self) -> None:
        if self.action not in DESCRIPTIONS:
            choices = format_list(DESCRIPTIONS, len(DESCRIPTIONS))
            raise CellfateError(f"There is no edit '{self.action}'. Choose from: {choices}.")
        for name, convert in (("cell", str), ("frame", int), ("other", str)):
            object.__setattr__(self, name, convert(getattr(self, name)))

    def __str__(self) -> str:
        return DESCRIPTIONS[self.action].format(**vars(self))
