"""What only a real driver can confirm of the standalone API's ordering, lifetimes and captures."""

import numpy as np
import pytest

import kernlaunch
import toolchain
from gpu import numeric_check
from harness import ROOT
from kernlaunch import Buffer, Stream

torch = pytest.importorskip("torch")
SAXPY = ROOT / "examples/saxpy.ptx"
SLOW_FILL = """
.version 8.0
.target sm_70
.address_size 64
.visible .entry fill(.param .u64 out) {
  .reg .u64 %out, %end, %now; .reg .pred %early;
  mov.u64 %end, %globaltimer; add.u64 %end, %end, 200000000;
wait: mov.u64 %now, %globaltimer; setp.lt.u64 %early, %now, %end; @%early bra wait;
  ld.param.u64 %out, [out]; st.f32 [%out], 0f40E00000; ret;
}"""


def first(buffer, **options):
    return buffer.read_into(np.empty(1, np.float32), **options)[0]


def test_tensor_on_our_stream_is_ordered_and_not_reused():
    fill, saxpy = kernlaunch.load(SLOW_FILL)["fill"], kernlaunch.load(SAXPY)["saxpy"]
    x, y, ours = torch.zeros(1).cuda(), Buffer(np.float32([0])), Stream()
    launch = saxpy.bind(1, 32, stream=ours)
    launch(0, 1.0, None, None)  # Loading code may wait for the device.
    fill[1, 1](x)
    address = x.data_ptr()
    launch(1, 1.0, x, y)
    del x
    assert torch.full((1,), -1.0, device="cuda").data_ptr() != address
    value = first(y, stream=ours)
    with numeric_check():
        assert value == 7


def test_capture_survives_allocating_loading_exporting_and_dropping():
    y, dropped = Buffer(np.float32([1])), [kernlaunch.load(SAXPY), Buffer(8), Stream()]
    y.data_ptr()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernlaunch.load(SAXPY)["saxpy"][1, 32](1, 2.0, Buffer(np.float32([3])), y)
        torch.from_dlpack(y).add_(1)
        dropped.clear()
        with pytest.raises(ValueError, match="capture"):
            kernlaunch.synchronize()
    kernlaunch.synchronize()
    graph.replay()
    value = first(y)
    with numeric_check():
        assert value == 8


def test_read_waits_for_a_launch_on_another_device():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two devices")
    with torch.cuda.device(1):
        x, stream = Buffer(np.float32([0])), Stream()
    kernlaunch.load(SLOW_FILL)["fill"].bind(1, 1, stream=stream)(x)
    value = first(x)
    with numeric_check():
        assert value == 7


def test_each_container_of_a_fatbin_is_loaded(tmp_path):
    if not toolchain.NVCC:
        pytest.skip("needs nvcc")
    (tmp_path / "fill.ptx").write_text(SLOW_FILL)
    number = kernlaunch._native.current_architecture()
    nvcc = [toolchain.NVCC, f"-gencode=arch=compute_{number},code=sm_{number}", "-fatbin"]
    sources = SAXPY, tmp_path / "fill.ptx"
    image = b"".join(toolchain.build(nvcc, each, tmp_path / "out").read_bytes() for each in sources)
    x = Buffer(np.float32([0]))
    kernlaunch.load(image)["fill"][1, 1](x)
    value = first(x)
    with numeric_check():
        assert value == 7
