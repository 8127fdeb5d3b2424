"""Dynamo, custom operators, export and Proton see Triton as they expect it."""

import io

import pytest
import torch
import triton
from torch.library import triton_op, wrap_triton

from fixtures import counts, subject, tuned, warm
from scenarios.kernels import add

pytestmark = pytest.mark.in_process

kernel = triton.jit(subject)
guessed = triton.heuristics({"C": lambda args: 16})(kernel)
tuner = tuned(kernel)
bound, bound_guessed = kernel[(1,)], guessed[(1,)]


class ThirdParty(triton.KernelInterface):
    def run(self, *args, **kwargs):
        return kernel.run(*args, **kwargs)


third_party = ThirdParty()
CALLS = {
    "kernel": lambda x: kernel[(1,)](x, 32),
    "autotune": lambda x: tuner[(1,)](x, 32),
    "heuristics": lambda x: guessed[(1,)](x, 32),
    "heuristics.run": lambda x: guessed.run(x, 32, grid=(1,), warmup=False),
    "third party": lambda x: third_party[(1,)](x, 32),
    "bound outside": lambda x: bound(x, 32),
    "heuristics bound outside": lambda x: bound_guessed(x, 32),
    "cdiv": lambda x: kernel[(triton.cdiv(x.numel(), 16),)](x, triton.next_power_of_2(17)),
}


@pytest.mark.parametrize("style", CALLS)
def test_dynamo_traces_a_warm_kernel_without_a_graph_break(x, style):
    call, graphs = CALLS[style], []
    warm(lambda: call(x))

    def function(x):
        out = x.clone()
        call(out)
        return out

    torch._dynamo.reset()
    torch.compile(function, backend=lambda gm, _: graphs.append(gm) or gm, fullgraph=True)(x)
    assert "triton_kernel_wrapper_mutation" in graphs[0].code


@triton_op("kernlaunch_tests::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    wrap_triton(add)[(1,)](x, x, out, x.numel(), BLOCK=64)
    return out


class Doubling(torch.nn.Module):
    def forward(self, x):
        return double(x)


def test_triton_op_is_native_when_eager(x):
    warm(lambda: double(x), "add")


def test_export_saves_and_runs_a_warm_kernel(driver, x):
    double(x)
    exported = torch.export.export(Doubling(), (x,))
    torch.export.save(exported, io.BytesIO())
    decomposed = exported.run_decompositions()
    driver.launches()
    decomposed.module()(x)
    assert [launch["kernel"] for launch in driver.launches()] == ["add"]


def test_tritons_cache_has_its_usual_keys(x):
    compiled = warm(lambda: kernel[(1,)](x, 32))
    [key] = (key for key, value in kernel.device_caches[0][0].items() if value is compiled)
    assert key.startswith("[('*fp32', 'D'), ('i32', 'D'), ('constexpr', 8)]{'debug': False")


def test_protons_launch_hook_sees_native_calls(x, monkeypatch):
    hooks = pytest.importorskip("triton.profiler.hooks.hook")
    seen = []

    class Mine(hooks.Hook):
        def init_handle(self, *args): ...
        def destroy_handle(self, *args): ...
        def activate(self): ...
        def deactivate(self): ...
        def enter(self, metadata):
            seen.append(metadata.get()["name"])

        def exit(self, metadata):
            seen.append("exit")

    warm(lambda: kernel[(1,)](x, 32))
    before = counts()["fast_path"]
    hooks.HookManager.register(Mine(), 0)
    try:
        kernel[(1,)](x, 32)
    finally:
        hooks.HookManager.unregister(0)
    kernel[(1,)](x, 32)
    assert seen == ["subject", "exit"]
    assert counts()["fast_path"] == before + 2
