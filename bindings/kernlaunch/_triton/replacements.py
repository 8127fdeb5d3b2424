"""Attributes of other people's objects that we replace, and can put back."""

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


class Replacements(ExitStack):
    """`close()` undoes each change, the latest first. One that fails does not stop the rest."""

    def set(self, owner: Any, name: str, value: object) -> None:
        self.callback(_restore, owner, name, vars(owner).get(name, _ABSENT), value)
        setattr(owner, name, value)
