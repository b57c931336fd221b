"""Order the states of a column as cells pass through them, such as G1, S, G2."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_cellfate.movie.states import States

type TransitionCounts = Counter[tuple[str, str]]
ORDERED_NAMES = ({"false", "true"}, {"off", "on"})


def count_transitions(states: States, cell: np.ndarray) -> TransitionCounts:
    """Count the changes between named states within cells.

    Changes at a division are left out, so that a cell cycle starts with the state at birth.
    """
    known = states.codes >= 0
    codes, size = states.codes[known].astype(np.int64), len(states.names)
    changed = (np.diff(codes) != 0) & (np.diff(cell[known]) == 0)
    pairs, counts = np.unique((codes[:-1] * size + codes[1:])[changed], return_counts=True)
    names = ((states.names[pair // size], states.names[pair % size]) for pair in pairs)
    return Counter(dict(zip(names, counts.tolist(), strict=True)))


def infer_state_order(counts: TransitionCounts) -> tuple[str, ...]:
    """Repeatedly take the state with the largest share of outgoing changes among those left.

    Numbered and binary states already have an order, and give an empty tuple.
    """
    remaining = sorted({name for pair in counts for name in pair})
    lower = {name.casefold() for name in remaining}
    numbered = all(name.lstrip("-").replace(".", "", 1).isdigit() for name in remaining)
    if numbered or lower in ORDERED_NAMES:
        return ()

    def compute_outgoing_fraction(name: str) -> float:
        outgoing = sum(counts[name, other] for other in remaining)
        incoming = sum(counts[other, name] for other in remaining)
        # The pseudocounts keep a state with one stray change from coming first.
        return (outgoing + 1) / (outgoing + incoming + 2)

    order = []
    while remaining:
        order.append(max(remaining, key=compute_outgoing_fraction))
        remaining.remove(order[-1])
    return tuple(order)


def sort_states(states: States, order: Sequence[str]) -> States:
    """Return `states` with its names in `order`; any other names follow in their present order."""
    names = tuple(dict.fromkeys((*filter(states.names.__contains__, order), *states.names)))
    lookup = np.array([*map(names.index, states.names), -1], np.int8)
    return replace(
        states, names=names, codes=lookup[states.codes], confirmed=lookup[states.confirmed]
    )
