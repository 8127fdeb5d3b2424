"""Kernels that really fault. These run last, and the GPU kit gives them a process of their own."""

import struct

import pytest

import kernlaunch
from gpu import numeric_check


@pytest.mark.parametrize("faults", [2, 50])
def test_out_of_bounds_kernels_cost_only_their_worker(faults):
    pytest.importorskip("cuda.bindings.nvrtc")
    source = 'extern "C" __global__ void put(int* p, long i, int v) { printf("{\\n"); p[i] = v; }'
    with kernlaunch.connect() as worker:
        compiled = worker.compile(source)
        for value in range(1, faults + 1):
            launch, out = worker.load(compiled)["put"][1, 1], worker.Buffer(bytes(4))
            launch(out, 0, value)
            stored = out.read()
            with numeric_check():
                assert stored == struct.pack("i", value)
            with numeric_check(), pytest.raises(kernlaunch.DeviceLostError):
                launch(out, 1 << 40, value)
