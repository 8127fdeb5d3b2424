"""What Triton's generated binder does with each parameter, found by trying it.

The binder, and not the kernel's `params`, is what Triton's keys come from.
"""

import inspect
from typing import Any, NamedTuple

from kernlaunch._triton import stock

# Triton overwrites an argument of one of these names with a knob.
_INJECTED = {knob.name for knob in stock.RELEASE.injected_options}
_PASSABLE = {"u1", "fp16", "bf16", "fp32", "fp64", "constexpr"} | {
    f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)
}


class Rule(NamedTuple):
    type: str | None  # None where it follows from the value
    on_value: bool = True
    on_alignment: bool = True


class Description(NamedTuple):
    names: tuple[str, ...]
    defaults: dict[str, Any]
    rules: list[Rule]
    positional: int
    variadic: bool


def _rule(for_16: tuple[Any, Any], for_1: tuple[Any, Any], for_half: tuple[Any, Any]) -> Rule:
    fixed = for_16[0] if for_16[0] == for_half[0] else None
    return Rule(fixed, on_value=for_1[1] is not None, on_alignment=for_16[1] == "D")


def describe(specialiser: object, device_entry: tuple[Any, ...]) -> Description | None:
    """Describe the binder in an entry of `device_caches`, or return None if it is unusual."""
    *_, backend, binder = device_entry
    if (
        not inspect.isfunction(binder)
        or binder.__code__.co_name != "dynamic_func"
        or binder.__globals__.get("specialize_impl") is not specialiser
        or binder.__globals__.get("backend") is not backend
    ):
        return None
    *parameters, _options = inspect.signature(binder).parameters.values()
    positional = binder.__code__.co_argcount
    variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    def specialise(value: object) -> Any:
        return binder(*[value] * positional, **dict.fromkeys(keywords, value))[1]

    rules = list(map(_rule, specialise(16), specialise(1), specialise(0.5)))
    if variadic:
        kind = rules[positional].type
        rules[positional] = Rule(kind if isinstance(kind, str) else None)
    names = tuple(p.name for p in parameters)
    if _INJECTED & set(names) or not all(
        rule.type is None or rule.type in _PASSABLE or rule.type.startswith("*") for rule in rules
    ):
        return None
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return Description(names, defaults, rules, positional, variadic)
