"""Numerical results on a real GPU: `pytest -m gpu`."""

import gc
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
import triton

import kernlaunch
from gpu import numeric_check
from scenarios import load
from scenarios.arguments import store_integers
from scenarios.calls import store_three
from scenarios.kernels import store, zeros

scenarios = load()


@pytest.fixture(autouse=True)
def switched_on():
    kernlaunch.install()
    yield
    kernlaunch.uninstall()


def launches():
    return sum(row["launches"] for row in kernlaunch.stats().values())


@pytest.mark.parametrize("mode", [{}, {"verify": True}, {"launcher_only": True}], ids=str)
@pytest.mark.parametrize("name", scenarios)
def test_result(name, mode):
    kernlaunch.install(**mode)
    if need := scenarios[name].unmet_need():
        pytest.skip(need)
    before, checked = launches(), 0
    tolerance = 1e-4 if name == "compiled_model" else 0
    for result, expected in scenarios[name].run():
        torch.cuda.synchronize()
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        on_host = result.cpu()
        with numeric_check() if result.is_cuda else nullcontext():
            torch.testing.assert_close(
                on_host, expected, rtol=tolerance, atol=tolerance, equal_nan=True
            )
        checked += 1
    assert checked
    assert launches() > before


def test_values_that_stock_refuses_or_drops():
    out = zeros(9, dtype=torch.int64)
    store_integers[(1,)](out, False, -113, 2, 2, 2, -1, -1, -1, 2)
    stored = out.tolist()
    with numeric_check():
        assert stored == [0, -113, 2, 2, 2, 2**8 - 1, 2**16 - 1, 2**32 - 1, 2]


def test_pageable_and_freed_memory_are_refused():
    view = zeros(64)[16:]
    view.untyped_storage().resize_(0)
    for tensor in (torch.zeros(1), view):
        with pytest.raises(ValueError, match="argument 'out'"):
            store[(1,)](tensor, 2.0)


def test_graph_outlives_its_kernel():
    kernel, out, graph = triton.jit(store_three), zeros(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel[(1,)](out)
    kernel.device_caches.clear()
    gc.collect()
    graph.replay()
    stored = out.item()
    with numeric_check():
        assert stored == 3


def test_doctor_checks_a_result_with_no_compiler(tmp_path):
    env = {**os.environ, "PATH": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "kernlaunch", "doctor"]
    doctor = subprocess.run(command, env=env, capture_output=True, text=True)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr
    with numeric_check():
        assert "its result is right" in doctor.stdout
    assert "torch tensors: native" in doctor.stdout
