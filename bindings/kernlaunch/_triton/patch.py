"""Deciding whether kernlaunch can serve the Triton that is loaded, and switching it over."""

import sys

from kernlaunch import FallbackError, _settings
from kernlaunch._triton import release
from kernlaunch._triton.replacements import Replacements

_replacements = Replacements()
_dispatch_replacements = Replacements()
_observers = Replacements()
_said: set[str] = set()


def is_applied() -> bool:
    return bool(_replacements)


def obstacle() -> str | None:
    """Return why the Triton that is loaded has to stay as it is, if it does."""
    triton = sys.modules["triton"]
    version = getattr(triton, "__version__", "of no version")
    if release.find(version) is None:
        return f"Triton {version} is not a release that it knows ({', '.join(release.RELEASES)})"
    if (nvidia := sys.modules.get("triton.backends.nvidia.driver")) is None:
        return "this Triton has no NVIDIA backend"
    active = triton.runtime.driver._active
    if active is not None and not isinstance(active, nvidia.CudaDriver):
        return f"Triton's active driver is {type(active).__name__}, not NVIDIA's"
    return None


def step_aside(reason: str) -> None:
    revert()
    if _settings.flag("strict"):
        raise FallbackError(f"kernlaunch is in strict mode, and cannot be used: {reason}")
    if reason not in _said:
        _said.add(reason)
        print(f"kernlaunch is off, and stock Triton launches: {reason}.", file=sys.stderr)


def apply() -> None:
    """Switch Triton over, or bring it up to date with the settings."""
    if reason := obstacle():
        step_aside(reason)
        return
    _observers.undo()
    if _settings.is_profiling():
        from kernlaunch._triton import causes

        causes.observe(_observers)
        if _settings.flag("profile_stock"):
            causes.time_stock(_observers)
            return
    verifying, strict = _settings.flag("verify"), _settings.flag("strict")
    dispatching = not _settings.flag("launcher_only")
    from kernlaunch import _native
    from kernlaunch._triton import backend, dispatch

    if not is_applied():
        backend.take_over(_replacements, step_aside)
    _dispatch_replacements.undo()
    if dispatching:
        dispatch.take_over(_dispatch_replacements)
    _native.set_mode(dispatching, strict, verifying)


def revert() -> None:
    _observers.undo()
    if not is_applied():
        return
    from kernlaunch import _native
    from kernlaunch._triton import backend

    _native.set_mode(False, False, False)
    _dispatch_replacements.undo()
    _replacements.undo()
    backend.hand_back()
