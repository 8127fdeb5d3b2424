"""A precompiled CUDA kernel launcher for JIT compilers.

Importing this package changes nothing and does not start CUDA.
"""

from kernlaunch._switch import install, is_active, uninstall

__all__ = ["install", "is_active", "stats", "uninstall"]
__version__ = "0.1.0"


def stats() -> dict[str, dict[str, int]]:
    """Return, for each kernel name, how many launches kernlaunch has made in this process."""
    from kernlaunch import _native

    return _native.stats()
