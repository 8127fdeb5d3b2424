"""For `profile --compare`: timing stock Triton, at the entry points where we time ourselves."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import triton

from kernlaunch import _native
from kernlaunch._native import EntryPoint
from kernlaunch._triton.names import compiled_name, kernel_name
from kernlaunch._triton.replacements import Replacements


def _is_tracing() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def time_stock(replacements: Replacements) -> None:
    """Time each way in that we time under kernlaunch, and change nothing else about Triton."""

    def time_subscript(owner: Any, entry_point: EntryPoint) -> None:
        subscript = owner.__getitem__

        def timed_subscript(self: Any, grid: Any) -> Any:
            launch = subscript(self, grid)
            if _is_tracing():
                return launch
            return _native.timed(launch, entry_point, kernel_name(self))

        replacements.set(owner, "__getitem__", timed_subscript)

    def timed(method: Any, entry_point: EntryPoint, name: Callable[[Any], str]) -> Any:
        return update_wrapper(_native.timed(method, entry_point, name), method)

    time_subscript(triton.KernelInterface, EntryPoint.KERNEL)
    time_subscript(triton.compiler.CompiledKernel, EntryPoint.COMPILED)
    for owner in (triton.JITFunction, triton.runtime.Autotuner):
        replacements.set(owner, "run", timed(owner.run, EntryPoint.KERNEL, kernel_name))

    # Dynamo traces through Heuristics.run, so that one has to stay a Python function.
    heuristics = triton.runtime.Heuristics
    plain_run, timed_run = heuristics.run, timed(heuristics.run, EntryPoint.KERNEL, kernel_name)

    def run_heuristics(*args: Any, **kwargs: Any) -> Any:
        return (plain_run if _is_tracing() else timed_run)(*args, **kwargs)

    replacements.set(heuristics, "run", update_wrapper(run_heuristics, plain_run))

    launcher = sys.modules["triton.backends.nvidia.driver"].CudaLauncher
    build = launcher.__init__

    def build_and_name(self: Any, src: Any, metadata: Any) -> None:
        _native.mark_cold()  # This loads the kernel, and may run a C compiler.
        self._kernel_name = compiled_name(src, metadata)
        build(self, src, metadata)

    replacements.set(launcher, "__init__", build_and_name)
    call = timed(launcher.__call__, EntryPoint.LAUNCHER, lambda x: getattr(x, "_kernel_name", "?"))
    replacements.set(launcher, "__call__", call)
