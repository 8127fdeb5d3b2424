"""Which layers are in place, and why the others have stepped back to Triton's own code."""

import sys
from collections.abc import Callable, Iterable

from kernlaunch import _settings
from kernlaunch._errors import FallbackError
from kernlaunch._triton.pieces import LAYERS, Layer
from kernlaunch._triton.replacements import Replacements

_in_place: dict[Layer, Replacements] = {}
_reasons: dict[Layer, str] = {}  # for the life of the process
_said: set[str] = set()


def why_not(layer: Layer) -> str | None:
    """Return why this layer has stepped back, if it has."""
    if layer in _reasons:
        return _reasons[layer]
    return next((f"it needs {needed}" for needed in layer.needs if why_not(needed)), None)


def is_in_place(layer: Layer) -> bool:
    return layer in _in_place


def take_over(layer: Layer, replace: Callable[[Replacements], None]) -> None:
    """Have `replace` put a layer in place, unless it is there already or has stepped back."""
    if layer in _in_place or why_not(layer):
        return
    replacements = _in_place[layer] = Replacements()
    try:
        replace(replacements)
    finally:
        if layer not in _in_place:  # It stepped back meanwhile, and `replace` went on.
            replacements.close()


def hand_back(layers: Iterable[Layer]) -> None:
    for layer in sorted(layers, key=LAYERS.index, reverse=True):
        if replacements := _in_place.pop(layer, None):
            replacements.close()


def rule_out(layer: Layer, reason: str) -> None:
    """Like step_back(), but leave the telling to a later report()."""
    _reasons.setdefault(layer, reason)
    hand_back(filter(why_not, LAYERS))


def step_back(layer: Layer, reason: str) -> None:
    """Give a layer, and those that need it, back to Triton for the rest of the process.

    It may be called while installing, or at any time after. `reason` is a clause with no full stop.
    It is said once, and `kernlaunch doctor` shows it. In strict mode this raises `FallbackError`.
    """
    rule_out(layer, reason)
    report([layer])


def reasons(layers: Iterable[Layer]) -> list[str]:
    return list(dict.fromkeys(_reasons[layer] for layer in layers if layer in _reasons))


def _needs(layer: Layer, others: list[Layer]) -> bool:
    return layer in others or any(_needs(needed, others) for needed in layer.needs)


def report(layers: Iterable[Layer]) -> None:
    """Say which of these layers have stepped back, unless that has been said."""
    strict = _settings.flag("strict")
    new = [x for x in layers if x in _reasons and (strict or _reasons[x] not in _said)]
    if new:
        names = ", ".join(layer.name for layer in LAYERS if _needs(layer, new))
        say(f"leaves these to Triton's own code: {names}", reasons(new))


def say(what: str, why: list[str]) -> None:
    """Raise in strict mode. Otherwise write one line, unless each reason has been given before."""
    if _settings.flag("strict"):
        raise FallbackError(f"kernlaunch is in strict mode, and cannot be used: {'; '.join(why)}")
    if not _said.issuperset(why):
        _said.update(why)
        if sys.stderr is not None:  # print() would fall back on the program's standard output.
            print(f"kernlaunch {what} ({'; '.join(why)}).", file=sys.stderr)
