"""Attributes of other people's objects that we replace, and can put back."""

from typing import Any

_ABSENT = object()


class Replacements:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, object, object]] = []

    def __bool__(self) -> bool:
        return bool(self._made)

    def set(self, owner: Any, name: str, value: object) -> None:
        self._made.append((owner, name, vars(owner).get(name, _ABSENT), value))
        setattr(owner, name, value)

    def undo(self) -> None:
        """Restore each attribute, unless somebody has since replaced ours."""
        while self._made:
            owner, name, original, ours = self._made.pop()
            if vars(owner).get(name, _ABSENT) is not ours:
                continue
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
