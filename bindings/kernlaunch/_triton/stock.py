"""Triton's own modules and classes, as they were before we replaced any."""

import inspect
import sys
from typing import Any

import triton

from kernlaunch._fingerprints import own_function
from kernlaunch._triton import proof

RELEASE = proof.flags()

# Through sys.modules, since some of these names are hidden by objects of the same name.
nvidia: Any = sys.modules["triton.backends.nvidia.driver"]
selection: Any = sys.modules["triton.runtime.driver"]
allocation: Any = sys.modules["triton.runtime._allocation"]
drivers: Any = triton.runtime.driver

CompiledKernel: Any = triton.compiler.CompiledKernel
CudaDriver: Any = nvidia.CudaDriver
CudaLauncher: Any = nvidia.CudaLauncher
CudaUtils: Any = nvidia.CudaUtils


def unpatched(owner: Any, name: str) -> Any:
    """Return the attribute if it is still Triton's own, and None otherwise."""
    found = vars(owner).get(name)
    module = owner if inspect.ismodule(owner) else sys.modules[owner.__module__]
    return found if own_function(found, vars(module)) else None
