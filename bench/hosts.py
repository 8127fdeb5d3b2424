"""One user-written kernel inside the frameworks that launch or watch Triton kernels."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch.library import triton_op, wrap_triton

from operators import Step, tensor


@triton.jit
def scale(x, out, n, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) * factor, at < n)


def _doubled(x: torch.Tensor, kernel: Any = scale) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    kernel[(triton.cdiv(n, 256),)](x, out, n, 2.0, BLOCK=256)
    return out


@triton_op("kernlaunch_bench::doubled", mutates_args=())
def _as_operator(x: torch.Tensor) -> torch.Tensor:
    return _doubled(x, wrap_triton(scale))


def _on_a_tensor(function: Callable[[torch.Tensor], object]) -> Step:
    x = tensor(4096, grad=False)
    return lambda: function(x)


def _compiled(backend: str) -> Step:
    return _on_a_tensor(torch.compile(lambda x: _doubled(x), backend=backend, fullgraph=True))


def _captured() -> Step:
    x, stream, pool = tensor(4096, grad=False), torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    graphs = []
    warnings.filterwarnings("ignore", "The CUDA Graph is empty")  # It is, while launches are timed.

    def step() -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            graph.capture_begin(pool)
            for _ in range(16):
                _doubled(x)
            graph.capture_end()
        graphs[:] = [graph]  # The pool lives only as long as one of its graphs.

    return step


def _under_proton() -> Step:
    from triton.profiler.hooks.hook import Hook, HookManager

    class Counting(Hook):
        launches = 0

        def init_handle(self, *_: object) -> None: ...
        def destroy_handle(self, *_: object) -> None: ...
        def activate(self) -> None: ...
        def deactivate(self) -> None: ...
        def exit(self, metadata: Any) -> None: ...

        def enter(self, metadata: Any) -> None:
            self.launches += metadata.get()["name"] == "scale"

    hook = Counting()
    HookManager.register(hook, 0)
    return _on_a_tensor(lambda x: (_doubled(x), hook.launches))


HOSTS: dict[str, Callable[[], Step]] = {
    "torch.compile, aot_eager": lambda: _compiled("aot_eager"),
    "torch.compile, Inductor": lambda: _compiled("inductor"),
    "triton_op": lambda: _on_a_tensor(_as_operator),
    "CUDA graph capture": _captured,
    "Proton's hooks": _under_proton,  # Last, since they stay on.
}
