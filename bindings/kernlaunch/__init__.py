"""A precompiled CUDA kernel launcher for JIT compilers.

Importing this package changes nothing and does not start CUDA.
"""

from __future__ import annotations

from kernlaunch._errors import DeviceLostError as DeviceLostError
from kernlaunch._errors import DriverError as DriverError
from kernlaunch._errors import FallbackError as FallbackError
from kernlaunch._errors import ImageError as ImageError
from kernlaunch._errors import VerificationError as VerificationError
from kernlaunch._switch import install as install
from kernlaunch._switch import is_active as is_active
from kernlaunch._switch import uninstall as uninstall

__version__ = "0.1.0"

# Imported at first use, since KERNLAUNCH=1 imports this file into every interpreter.
_LAZY = {
    "_images": ["signatures"],
    "_signature": ["Param", "Signature"],
    "_memory": ["Buffer", "Stream", "set_device", "synchronize"],
    "_modules": ["Kernel", "Module", "load"],
    "_compile": ["CompileError", "Compiled", "compile"],
    "_profile.context": ["profile"],
    "_worker.client": ["WorkerError"],
    "_worker.remote": ["Worker", "connect"],
    "_tensor_map": ["TensorMap"],
    "_triton_cubin": ["TritonKernel", "load_triton"],
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlaunch._compile import Compiled as Compiled
    from kernlaunch._compile import CompileError as CompileError
    from kernlaunch._compile import compile as compile
    from kernlaunch._images import signatures as signatures
    from kernlaunch._memory import Buffer as Buffer
    from kernlaunch._memory import Stream as Stream
    from kernlaunch._memory import set_device as set_device
    from kernlaunch._memory import synchronize as synchronize
    from kernlaunch._modules import Kernel as Kernel
    from kernlaunch._modules import Module as Module
    from kernlaunch._modules import load as load
    from kernlaunch._native import KernelStats
    from kernlaunch._profile.context import profile as profile
    from kernlaunch._signature import Param as Param
    from kernlaunch._signature import Signature as Signature
    from kernlaunch._tensor_map import TensorMap as TensorMap
    from kernlaunch._triton_cubin import TritonKernel as TritonKernel
    from kernlaunch._triton_cubin import load_triton as load_triton
    from kernlaunch._worker.client import WorkerError as WorkerError
    from kernlaunch._worker.remote import Worker as Worker
    from kernlaunch._worker.remote import connect as connect
else:
    __all__ = ["install", "is_active", "stats", "uninstall"]
    __all__ += [name for name in dir() if name.endswith("Error")]
    __all__ += [name for names in _LAZY.values() for name in names]

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(import_module(f"kernlaunch.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'kernlaunch' has no attribute {name!r}")


def stats() -> dict[str, KernelStats]:
    """Return this process's counts for each kernel name.

    `launches` reached the driver through kernlaunch. `fast_path` counts the calls that were
    dispatched natively, and `fallbacks` those that went to Triton's `run`, by reason.
    """
    from kernlaunch import _native

    return _native.stats()
