"""A precompiled CUDA kernel launcher for JIT compilers.

Importing this package changes nothing and does not start CUDA.
"""

from __future__ import annotations

from kernlaunch._errors import FallbackError, VerificationError
from kernlaunch._switch import install, is_active, uninstall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlaunch._native import KernelStats

__all__ = ["FallbackError", "VerificationError", "install", "is_active", "stats", "uninstall"]
__version__ = "0.1.0"


def stats() -> dict[str, KernelStats]:
    """Return this process's counts for each kernel name.

    `launches` reached the driver through kernlaunch. `fast_path` counts the calls that were
    dispatched natively, and `fallbacks` those that went to Triton's `run`, by reason.
    """
    from kernlaunch import _native

    return _native.stats()
