"""While a profile is recorded: why a kernel recompiles or retunes. Only cold calls come here."""

import ast
import reprlib
import sys
import traceback
from collections import Counter
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import triton

from kernlaunch import _native
from kernlaunch._profile import recording
from kernlaunch._triton.names import kernel_name
from kernlaunch._triton.replacements import Replacements

_MOST_CAUSES = 200  # for each kernel
_UNKNOWN = object()

_written: Counter[str] = Counter()
# The ints that each variant was compiled for, by Python function and variant.
_first_values: WeakKeyDictionary[Any, dict[str, dict[str, int]]] = WeakKeyDictionary()

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 120


def _write(name: str, cause: str) -> None:
    _written[name] += 1
    if _written[name] <= _MOST_CAUSES:
        recording.add_cause(name, cause)


def _brief(value: object) -> str:
    if hasattr(value, "data_ptr"):  # Its repr would read device memory.
        return f"another {type(value).__name__}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))})"
    return _short.repr(value)


def _describe(entry: Any, other: Any, value: object = _UNKNOWN) -> str:
    """Say what sets one specialisation of an argument apart from `other`."""
    kind, key = entry
    if kind == "constexpr":
        return _brief(key)
    if isinstance(kind, tuple):
        return f"a tuple of {_brief(kind)} with {_brief(key)}"
    parts = [str(value)] if isinstance(value, int) else []
    if kind != other[0] and (other[0] != "constexpr" or not parts):
        parts.append(kind)
    if key == "D" and other[1] != "D":
        parts.append("aligned to 16 bytes" if kind.startswith("*") else "divisible by 16")
    elif other[1] == "D" and key != "D" and not isinstance(value, int):
        parts.append("not aligned" if kind.startswith("*") else "not divisible by 16")
    return ", ".join(parts) or str(kind)


def _option_changes(old: str, new: dict[str, Any]) -> list[str]:
    try:
        before = ast.literal_eval(old)
    except (ValueError, SyntaxError):
        return [] if old == str(new) else [f"options: {old}, then {new}"]
    changes = [
        f"option `{name}`: {before.get(name, 'not given')}, then {new.get(name, 'not given')}"
        for name in {**before, **new}
        if repr(before.get(name)) != repr(new.get(name))
    ]
    return changes if changes or old == str(new) else ["the same options, in another order"]


def _recompile_cause(
    function: Any, bound: dict[str, Any], entries: Any, options: Any
) -> str | None:
    device = triton.runtime.driver.active.get_current_device()
    cache, memo, *_ = function.device_caches[device]
    keys = [(key, text) for key, text in list(memo.items()) if isinstance(text, str)]
    known = [(key, text) for key, text in keys if text in cache][-_MOST_CAUSES:]
    first_values, this = _first_values.setdefault(function.fn, {}), repr(tuple(entries))
    seen_before = this in first_values
    if len(first_values) < _MOST_CAUSES:
        first_values[this] = {k: v for k, v in bound.items() if type(v) is int}

    def changes(old_entries: Any, old_options: str) -> list[str]:
        values = first_values.get(repr(old_entries), {})
        return [
            f"argument `{parameter}`: {_describe(old, new, values.get(parameter, _UNKNOWN))}, "
            f"then {_describe(new, old, value)}"
            for (parameter, value), old, new in zip(
                bound.items(), old_entries, entries, strict=False
            )
            if repr(old) != repr(new)
        ] + _option_changes(old_options, options)

    if known:
        nearest = min((changes(*key[:2]) for key, _ in reversed(known)), key=len)
        return "; ".join(nearest) or "a function that it was given has changed"
    if any(entry[0] for entry in function.device_caches.values()):
        return f"its first launch on cuda:{device}"
    return "Triton's cache of it was cleared" if seen_before or len(keys) > 1 else None


def _retune_cause(tuner: Any, keywords: dict[str, Any]) -> str | None:
    passed = {k: v for k, v in {**(tuner.nargs or {}), **keywords}.items() if k in tuner.arg_names}
    parts = [(f"argument `{name}`", passed[name]) for name in tuner.keys if name in passed]
    parts += [(f"dtype of `{k}`", str(v.dtype)) for k, v in passed.items() if hasattr(v, "dtype")]
    if not isinstance(tuner.cache, dict) or not tuner.cache:
        return None

    def changes(old: tuple[Any, ...]) -> list[str]:
        if len(old) != len(parts):
            return ["other arguments were passed, or have a dtype"] * (len(parts) + 1)
        texts = [(label, _brief(a), _brief(b)) for a, (label, b) in zip(old, parts, strict=True)]
        return [f"{label}: {a}, then {b}" for label, a, b in texts if a != b]

    nearest = min(map(changes, list(tuner.cache)[: -_MOST_CAUSES - 1 : -1]), key=len)
    return "; ".join(dict.fromkeys(nearest)) or None


def _is_tuning() -> bool:
    trial = triton.runtime.Autotuner._bench.__code__
    # From the caller's frame: holding our own would be a cycle, and keep the call's tensors alive.
    return any(frame.f_code is trial for frame, _ in traceback.walk_stack(sys._getframe(1)))


def observe(replacements: Replacements) -> None:
    _written.clear()
    _first_values.clear()
    pack_arguments, prune = triton.JITFunction._pack_args, triton.runtime.Autotuner.prune_configs

    # Explaining a call runs its arguments' __repr__ and __eq__, and must never make it fail.

    def on_compile(
        self: Any, backend: Any, kwargs: Any, bound_args: Any, specialization: Any, options: Any
    ) -> Any:
        _native.mark_cold()
        with suppress(Exception):
            cause = _recompile_cause(self, bound_args, specialization, options)
            # Trying each config is what tuning is, and needs no explaining.
            if cause and not _is_tuning():
                _write(self.__name__, f"recompiled: {cause}")
        return pack_arguments(self, backend, kwargs, bound_args, specialization, options)

    def on_tune(self: Any, kwargs: Any) -> Any:
        _native.mark_cold()
        with suppress(Exception):
            if cause := _retune_cause(self, kwargs):
                _write(kernel_name(self), f"retuned: {cause}")
        return prune(self, kwargs)

    replacements.set(triton.JITFunction, "_pack_args", on_compile)
    replacements.set(triton.runtime.Autotuner, "prune_configs", on_tune)
