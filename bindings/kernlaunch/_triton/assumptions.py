"""Start-up tests of what we rely on and cannot fingerprint, as it is compiled code.

Each function returns what it found to be untrue, or None.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from kernlaunch import _native

# Enough calls for CPython to specialise a store, after which it takes another way to the dict.
_WARM_UP = 70
_INTS = [0, 1, -1, 2**15, 2**30 - 1, 1 - 2**30, 2**30, 2**31, -(2**31) - 1, 2**63, -(2**64)]


def _store(instance: Any, value: object) -> None:
    instance.value = value


def _changes() -> Iterator[tuple[str, object, Callable[[], object]]]:
    """Yield each kind of change that a guard must notice, its object, and what makes it."""
    mapping, items = {"key": 1}, list[int]()
    yield "a dict's item being replaced", mapping, lambda: mapping.update(key=2)
    yield "a dict being cleared", mapping, mapping.clear
    yield "a list growing", items, lambda: items.append(1)

    base = type("Base", (), {})
    derived, other = type("Derived", (base,), {}), type("Other", (base,), {})
    instance = derived()
    for value in range(_WARM_UP):
        _store(instance, value)
    yield "an attribute being set", instance, lambda: _store(instance, None)
    for value in range(_WARM_UP):
        _store(instance, value)
    yield "an attribute being set again", instance, lambda: _store(instance, None)
    yield "a base class being patched", instance, lambda: setattr(base, "patched", True)
    yield "__class__ being set", instance, lambda: setattr(instance, "__class__", other)
    yield "__dict__ being set", instance, lambda: setattr(instance, "__dict__", {})


def cpython_fault() -> str | None:
    """Try each of CPython's layouts that the launcher and dispatch read in place."""
    for what, watched, change in _changes():
        if not _native.notices_change(watched, change):
            return f"on this CPython, its guards would miss {what}"
    if not all(map(_native.reads_int, _INTS)):
        return "this CPython lays out an int in another way"
    referent: set[None] = set()
    reference = weakref.ref(referent)
    while_alive = _native.refers_to(reference, referent)
    del referent
    if not while_alive or not _native.refers_to(reference, None):
        return "this CPython lays out a weak reference in another way"
    return None


class _Pointer:
    dtype = "float32"

    def __init__(self, address: int) -> None:
        self._address = address

    def data_ptr(self) -> int:
        return self._address

    def __repr__(self) -> str:
        return f"the address {self._address}"


def _classes(on_value: bool, on_alignment: bool) -> Iterator[tuple[object, tuple[object, object]]]:
    """Yield values, each with the type and the key that the native key takes Triton to give it."""

    def key(number: int) -> str | None:
        divisibility = "D" if on_alignment and number % 16 == 0 else ""
        return divisibility if on_value else None

    sizes = [0, 3, 24, 48, *(2**power for power in range(1, 13))]
    for number in [*sizes, -1, -16, 2**31 - 1, -(2**31)]:
        yield number, ("i32", key(number))
    for number in (2**31, -(2**31) - 1, 2**32 + 8, 2**63 - 1, -(2**63)):
        yield number, ("i64", key(number))
    for address in [*sizes, 1, 2**47]:
        yield _Pointer(address), ("*fp32", key(address))
    yield 1, ("constexpr", 1) if on_value else ("i32", None)
    yield None, ("constexpr", None)
    yield from ((flag, ("u1", None)) for flag in (False, True))
    yield from ((number, ("fp32", None)) for number in (0.0, 1.0, 16.0, 1e300))
    yield (1, 16, 3), (("constexpr", "i32", "i32"), (1, "D", ""))


def specialiser_fault(specialise: Callable[..., Any], backend: object) -> str | None:
    """Try Triton's specialiser on both sides of each line that the native key draws."""
    for flags in [(True, True), (True, False), (False, True)]:
        for value, expected in _classes(*flags):
            try:
                found = specialise(backend, value, False, *flags)
            except Exception as error:
                found = error
            if found != expected:
                return f"Triton specialises {value!r} as {found!r}, and not as {expected!r}"
    return None
