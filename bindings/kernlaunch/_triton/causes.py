"""While a profile is recorded: why a kernel recompiles or retunes. Only cold calls come here."""

import ast
import json
import os
import reprlib
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import triton

from kernlaunch import _native
from kernlaunch._profile import FOLDER_VARIABLE
from kernlaunch._triton.names import kernel_name
from kernlaunch._triton.replacements import Replacements

_MOST_CAUSES = 200  # for each kernel
_UNKNOWN = object()

_written: Counter[str] = Counter()
# The ints that each variant was compiled for, by kernel name and variant.
_first_values: dict[tuple[str, str], dict[str, int]] = {}


def _write(name: str, cause: str) -> None:
    _written[name] += 1
    path = os.path.join(os.environ.get(FOLDER_VARIABLE, ""), f"{os.getpid()}.causes")
    if _written[name] <= _MOST_CAUSES and os.path.isdir(os.path.dirname(path)):
        with open(path, "a") as file:
            print(json.dumps([name, cause]), file=file)


def _brief(value: object) -> str:
    if hasattr(value, "data_ptr"):  # Its repr would read device memory.
        return f"another {type(value).__name__}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))})"
    return reprlib.repr(value)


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
    if key == "D" != other[1]:
        parts.append("aligned to 16 bytes" if kind.startswith("*") else "divisible by 16")
    elif other[1] == "D" != key and not isinstance(value, int):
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
    return changes or ["the same options, in another order"] * (old != str(new))


def _recompile_cause(
    function: Any, bound: dict[str, Any], entries: Any, options: Any
) -> str | None:
    device = triton.runtime.driver.active.get_current_device()
    cache, memo, *_ = function.device_caches[device]
    name = function.__name__
    known = [(key, text) for key, text in list(memo.items()) if text in cache][-_MOST_CAUSES:]
    this = name, repr(tuple(entries))
    seen_before = this in _first_values
    if len(_first_values) < 100 * _MOST_CAUSES:
        _first_values[this] = {k: v for k, v in bound.items() if type(v) is int}

    def changes(old_entries: Any, old_options: str) -> list[str]:
        values = _first_values.get((name, repr(old_entries)), {})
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
    return "Triton's cache of it was cleared" if seen_before or len(memo) > 1 else None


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


def observe(replacements: Replacements) -> None:
    _written.clear()
    _first_values.clear()
    pack_arguments, prune = triton.JITFunction._pack_args, triton.runtime.Autotuner.prune_configs
    tuning = sys.modules["triton.runtime.autotuner"].Autotuner._bench.__code__

    def on_compile(self: Any, backend: Any, keywords: Any, *binding: Any) -> Any:
        _native.mark_cold()
        # Trying each config is what tuning is, and needs no explaining.
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        cause = _recompile_cause(self, *binding)
        if cause and not any(frame.f_code is tuning for frame in frames):
            _write(self.__name__, f"recompiled: {cause}")
        return pack_arguments(self, backend, keywords, *binding)

    def on_tune(self: Any, keywords: Any) -> Any:
        _native.mark_cold()
        if cause := _retune_cause(self, keywords):
            _write(kernel_name(self), f"retuned: {cause}")
        return prune(self, keywords)

    replacements.set(triton.JITFunction, "_pack_args", on_compile)
    replacements.set(triton.runtime.Autotuner, "prune_configs", on_tune)


def time_stock(replacements: Replacements) -> None:
    """Time `kernel[grid](...)` and `compiled[grid](...)`, and change nothing else about Triton."""

    def timing(subscript: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def timed(self: Any, grid: Any) -> Any:
            torch = sys.modules.get("torch")
            if torch is not None and torch.compiler.is_dynamo_compiling():
                return subscript(self, grid)
            name = kernel_name(getattr(self, "src", self) if type(self) is compiled else self)
            return partial(_native.time_call, name, subscript(self, grid))

        return timed

    compiled = triton.compiler.CompiledKernel
    for owner in (triton.KernelInterface, compiled):
        replacements.set(owner, "__getitem__", timing(owner.__getitem__))
