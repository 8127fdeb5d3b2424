"""The operator's settings. They live in the environment, so that child interpreters share them."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_ON, _OFF = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")

# What each variable held before install() set it.
_before: dict[str, str | None] = {}


def _variable(name: str) -> str:
    return f"KERNLAUNCH_{name.upper()}"


def flag(name: str) -> bool:
    value = os.environ.get(_variable(name), "")
    if value.lower() not in _ON + _OFF:
        raise ValueError(f"{_variable(name)} is {value!r}, and must be 1 or 0")
    return value.lower() in _ON


def is_switched_on() -> bool:
    return os.environ.get("KERNLAUNCH", "").lower() in _ON


def is_profiling() -> bool:
    return bool(os.environ.get(_variable("profile")))


def skipped_names() -> list[str]:
    return os.environ.get(_variable("skip"), "").replace(",", " ").split()


def update(skip: Iterable[str] | None, **flags: bool | None) -> None:
    values = {name: str(int(bool(on))) for name, on in flags.items() if on is not None}
    if skip is not None:
        values["skip"] = skip if isinstance(skip, str) else ",".join(skip)
    for name, value in values.items():
        _before.setdefault(_variable(name), os.environ.get(_variable(name)))
        os.environ[_variable(name)] = value


def restore() -> None:
    while _before:
        variable, value = _before.popitem()
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value
