"""Switching kernlaunch on and off.

With KERNLAUNCH=1 this runs at the start of every interpreter, so it imports next to nothing.
"""

from __future__ import annotations

import os
import sys

from kernlaunch import _children, _settings
from kernlaunch._import_hook import ImportHook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def _patch_triton() -> None:
    from kernlaunch._triton import patch

    patch.apply()


_hook = ImportHook("triton", _patch_triton)


def install(
    *,
    verify: bool | None = None,
    strict: bool | None = None,
    launcher_only: bool | None = None,
    skip: Iterable[str] | None = None,
) -> None:
    """Make Triton launch through kernlaunch, here and in child interpreters.

    It works before or after `import triton`, and may be called again to change a setting. A setting
    that is not given keeps its value, which starts as that of KERNLAUNCH_<NAME>.

    Args:
        verify: Check each launch against Triton's own binder, and raise `VerificationError`.
        strict: Raise `FallbackError` for a layer that steps back, or a call that is not native.
        launcher_only: Replace the launcher, and leave Triton's Python dispatch as it is.
        skip: Names of kernels, or glob patterns, that stay on Triton's Python dispatch.
    """
    _settings.update(skip, verify=verify, strict=strict, launcher_only=launcher_only)
    _children.include(os.environ)
    _hook.start()


def install_if_switched_on() -> None:
    """Called at start-up, by kernlaunch.pth or by the sitecustomize that stands in for it."""
    if _settings.is_switched_on():
        install()


def uninstall() -> None:
    """Give Triton its own launcher back, here and in child interpreters started from now on."""
    _hook.stop()
    _children.exclude(os.environ)
    _settings.restore()
    if patch := sys.modules.get("kernlaunch._triton.patch"):
        patch.revert()


def is_installed() -> bool:
    return _hook.is_on


def is_active() -> bool:
    """Return whether Triton has been imported and launches through kernlaunch."""
    patch = sys.modules.get("kernlaunch._triton.patch")
    return patch is not None and patch.is_applied()
