"""Triton's own modules and classes, as they were before we replaced any."""

import sys
from typing import Any

import triton

from kernlaunch._triton import release

RELEASE = release.current()

# Through sys.modules, since some of these names are hidden by objects of the same name.
nvidia: Any = sys.modules["triton.backends.nvidia.driver"]
selection: Any = sys.modules["triton.runtime.driver"]
allocation: Any = sys.modules["triton.runtime._allocation"]
drivers: Any = triton.runtime.driver

CompiledKernel: Any = triton.compiler.CompiledKernel
CudaLauncher: Any = nvidia.CudaLauncher
CudaUtils: Any = nvidia.CudaUtils
