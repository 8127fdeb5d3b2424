"""Deciding which layers can serve the Triton that is loaded, and switching it over."""

import sys
from collections.abc import Callable

from kernlaunch import _settings
from kernlaunch._errors import FallbackError
from kernlaunch._triton import layers, pieces, proof
from kernlaunch._triton.replacements import Replacements

_ESSENTIAL = (pieces.LAUNCHER, pieces.DISPATCH)

_observers = Replacements()
_proved: set[pieces.Layer] = set()  # since the last revert()
_find_patched: Callable[[], str | None] | None = None

#: Why kernlaunch is off altogether, if it is.
why_off: str | None = None


def is_applied() -> bool:
    return layers.is_in_place(pieces.LAUNCHER)


def _obstacle() -> str | None:
    """Return why the Triton that is loaded has to stay as it is, whatever its code."""
    if (nvidia := sys.modules.get("triton.backends.nvidia.driver")) is None:
        return "this Triton has no NVIDIA backend"
    stock = sys.modules.get("kernlaunch._triton.stock")
    if stock and stock.CudaDriver is not nvidia.CudaDriver:
        return "Triton's modules have been loaded a second time"
    active = getattr(sys.modules["triton.runtime.driver"].driver, "_active", None)
    if active is not None and not isinstance(active, nvidia.CudaDriver):
        return f"Triton's active driver is {type(active).__name__}, not NVIDIA's"
    return None


def step_aside(*reasons: str) -> None:
    global why_off
    revert()
    why_off = "; ".join(reasons)
    layers.say("is off, and stock Triton launches", list(reasons))


def _prove(wanted: tuple[pieces.Layer, ...]) -> None:
    for layer in wanted:
        if layer not in _proved and not layers.why_not(layer):
            if reason := proof.objection(layer):
                layers.rule_out(layer, reason)
            _proved.add(layer)


def _switch_over(dispatching: bool, strict: bool, verifying: bool) -> None:
    global _find_patched
    if reason := _obstacle():
        step_aside(reason)
        return
    _observers.close()
    layers.hand_back(pieces.DISPATCH_LAYERS)
    _proved.difference_update(pieces.DISPATCH_LAYERS)
    wanted = pieces.LAYERS if dispatching else pieces.BACKEND_LAYERS
    _prove(wanted)
    # With neither of these, no launch would pass through kernlaunch.
    if all(layer not in wanted or layers.why_not(layer) for layer in _ESSENTIAL):
        step_aside(*layers.reasons((*_ESSENTIAL, pieces.LOADING)))
        return
    layers.report(wanted)

    if _settings.is_profiling():
        from kernlaunch._triton import causes, stock_timers

        if not proof.objection(pieces.DISPATCH):  # It reads the caches that dispatch keeps.
            causes.observe(_observers)
        if _settings.flag("profile_stock"):
            stock_timers.time_stock(_observers)
            return
    from kernlaunch import _native
    from kernlaunch._triton import backend, dispatch

    was_applied = is_applied()
    backend.take_over(step_aside, _recheck_launcher)
    if not was_applied:
        _find_patched = proof.watch(pieces.LAUNCHER)
    if dispatching:
        dispatch.take_over()
    _native.triton_state.set_mode(dispatching=dispatching, strict=strict, verifying=verifying)


def apply() -> None:
    """Switch Triton over, or bring it up to date with the settings. A failure undoes it all."""
    global why_off
    settings = not _settings.flag("launcher_only"), *map(_settings.flag, ("strict", "verify"))
    why_off = None
    try:
        _switch_over(*settings)
    except BaseException as error:
        if isinstance(error, FallbackError) or not isinstance(error, Exception):
            revert()
            raise
        step_aside(f"installing failed with {type(error).__name__}: {error}")


def _recheck_launcher() -> None:
    """Called before a kernel is loaded. Under KERNLAUNCH=1, programs patch Triton after us."""
    if is_applied() and _find_patched and (reason := _find_patched()):
        layers.step_back(pieces.LAUNCHER, reason)


def revert() -> None:
    _observers.close()
    if native := sys.modules.get("kernlaunch._native"):
        native.triton_state.set_mode()
    layers.hand_back(pieces.LAYERS)
    _proved.clear()
