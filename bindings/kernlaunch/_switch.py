"""Switching kernlaunch on and off.

With KERNLAUNCH=1 this runs at the start of every interpreter, so it imports next to nothing.
"""

from __future__ import annotations

import os
import sys

from kernlaunch import _children, _settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _TritonFinder:
    """Lets the usual finders locate Triton, and patches it as soon as it has been imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "triton":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None:
            return spec
        loader = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            if self in sys.meta_path:
                _patch_triton()

        loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


_finder = _TritonFinder()


def _patch_triton() -> None:
    from kernlaunch._triton import patch

    patch.apply()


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
        strict: Raise `FallbackError` for an unknown Triton, or a warm call that is not native.
        launcher_only: Replace the launcher, and leave Triton's Python dispatch as it is.
        skip: Names of kernels, or glob patterns, that stay on Triton's Python dispatch.
    """
    _settings.update(skip, verify=verify, strict=strict, launcher_only=launcher_only)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _children.include(os.environ)
    if sys.modules.get("triton") is not None:
        _patch_triton()


def uninstall() -> None:
    """Give Triton its own launcher back, here and in child interpreters started from now on."""
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)
    _children.exclude(os.environ)
    _settings.restore()
    if patch := sys.modules.get("kernlaunch._triton.patch"):
        patch.revert()


def is_installed() -> bool:
    return _finder in sys.meta_path


def is_active() -> bool:
    """Return whether Triton has been imported and launches through kernlaunch."""
    patch = sys.modules.get("kernlaunch._triton.patch")
    return patch is not None and patch.is_applied()
