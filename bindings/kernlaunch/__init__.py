"""A precompiled CUDA kernel launcher for JIT compilers.

Importing this package changes nothing and does not start CUDA.
"""

from __future__ import annotations

from kernlaunch._errors import (
    DeviceLostError,
    DriverError,
    FallbackError,
    ImageError,
    VerificationError,
)
from kernlaunch._switch import install, is_active, uninstall

__version__ = "0.1.0"

# Imported at first use, since KERNLAUNCH=1 imports this file into every interpreter.
_LAZY = {
    "_images": ["signatures"],
    "_signature": ["Param", "Signature"],
    "_memory": ["Buffer", "Stream", "set_device", "synchronize"],
    "_modules": ["Kernel", "Module", "load"],
    "_compile": ["CompileError", "Compiled", "compile"],
    "_profile": ["profile"],
    "_worker.client": ["Worker", "WorkerError", "connect"],
    "_tensor_map": ["TensorMap"],
    "_triton_cubin": ["TritonKernel", "load_triton"],
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlaunch._compile import Compiled, CompileError, compile
    from kernlaunch._images import signatures
    from kernlaunch._memory import Buffer, Stream, set_device, synchronize
    from kernlaunch._modules import Kernel, Module, load
    from kernlaunch._native import KernelStats
    from kernlaunch._profile import profile
    from kernlaunch._signature import Param, Signature
    from kernlaunch._tensor_map import TensorMap
    from kernlaunch._triton_cubin import TritonKernel, load_triton
    from kernlaunch._worker.client import Worker, WorkerError, connect
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(import_module(f"kernlaunch.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'kernlaunch' has no attribute {name!r}")


__all__ = [
    "Buffer",
    "CompileError",
    "Compiled",
    "DeviceLostError",
    "DriverError",
    "FallbackError",
    "ImageError",
    "Kernel",
    "Module",
    "Param",
    "Signature",
    "Stream",
    "TensorMap",
    "TritonKernel",
    "VerificationError",
    "Worker",
    "WorkerError",
    "compile",
    "connect",
    "install",
    "is_active",
    "load",
    "load_triton",
    "profile",
    "set_device",
    "signatures",
    "stats",
    "synchronize",
    "uninstall",
]


def stats() -> dict[str, KernelStats]:
    """Return this process's counts for each kernel name.

    `launches` reached the driver through kernlaunch. `fast_path` counts the calls that were
    dispatched natively, and `fallbacks` those that went to Triton's `run`, by reason.
    """
    from kernlaunch import _native

    return _native.stats()
