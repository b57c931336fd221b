"""A bounded history of immutable values."""

from collections import deque
from collections.abc import Callable

MAX_UNDO_STEPS = 30


class UndoStack[Value]:
    """The values before and after the current one, each with the title of its step."""

    def __init__(self) -> None:
        self._undo_steps: deque[tuple[str, Value]] = deque(maxlen=MAX_UNDO_STEPS)
        self._redo_steps: deque[tuple[str, Value]] = deque()

    def get_title(self, *, redo: bool = False) -> str:
        """Return the title of the next step to undo, or to `redo`; empty if there is none."""
        steps = self._redo_steps if redo else self._undo_steps
        return steps[-1][0] if steps else ""

    def push_step(self, title: str, previous: Value) -> None:
        """Record that the step `title` replaced `previous`, and discard the redo steps."""
        self._undo_steps.append((title, previous))
        self._redo_steps.clear()

    def trim_steps(self, is_affordable: Callable[[list[Value]], bool]) -> None:
        """Discard the oldest undo steps, but not the last, until the rest `is_affordable`."""
        steps = self._undo_steps
        while len(steps) > 1 and not is_affordable([value for _, value in steps]):
            steps.popleft()

    def pop_step(self, current: Value, *, redo: bool = False) -> Value:
        """Return the value before `current`, or with `redo` after it; `current` if none exists."""
        stacks = self._undo_steps, self._redo_steps
        source, destination = stacks[::-1] if redo else stacks
        if not source:
            return current
        title, value = source.pop()
        destination.append((title, current))
        return value
