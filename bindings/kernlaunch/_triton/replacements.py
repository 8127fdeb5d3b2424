"""Attributes of other people's objects that we replace, and can put back."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

_ABSENT = object()


def _restore(owner: Any, name: str, original: object, ours: object) -> None:
    if vars(owner).get(name, _ABSENT) is not ours:  # Somebody has since replaced ours.
        return
    if original is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, original)


class Replacements:
    def __init__(self) -> None:
        self._undoing = ExitStack()

    def set(self, owner: Any, name: str, value: object) -> None:
        self._undoing.callback(_restore, owner, name, vars(owner).get(name, _ABSENT), value)
        setattr(owner, name, value)

    def on_undo(self, step: Callable[[], object]) -> None:
        self._undoing.callback(step)

    def undo(self) -> None:
        """Undo each change, the latest first. One that fails does not stop the rest."""
        self._undoing.close()
