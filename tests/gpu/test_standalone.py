"""The standalone API on a real GPU: `pytest -m gpu`. Kernels are PTX, so no toolkit is needed."""

import ctypes
import gc
import os
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

import kernlaunch
import toolchain
from gpu import numeric_check, ptx_header, require_architecture
from harness import ROOT
from kernlaunch import Buffer, Stream, TensorMap
from tiny_jit import build_tiny_jit, from_the_wheel

HEADER = ptx_header()

SLOW_FILL = """
.visible .entry slow_fill(.param .u64 out) {
  .reg .u64 %out, %end, %now; .reg .pred %early;
  mov.u64 %end, %globaltimer; add.u64 %end, %end, 500000000;
wait: mov.u64 %now, %globaltimer; setp.lt.u64 %early, %now, %end; @%early bra wait;
  ld.param.u64 %out, [out]; st.f32 [%out], 0f40E00000; ret;
}"""


def echo_kernel(declared, size):
    """A kernel that copies its second parameter's bytes to its first."""
    copies = "".join(f"ld.param.u8 %b, [a+{i}]; st.u8 [%out+{i}], %b;" for i in range(size))
    body = f".reg .u64 %out; .reg .u16 %b; ld.param.u64 %out, [out]; {copies} ret;"
    return f"{HEADER}.visible .entry echo(.param .u64 out, .param {declared}) {{ {body} }}"


class Pair(ctypes.Structure):
    _fields_ = [("d", ctypes.c_double), ("i", ctypes.c_int64)]


ECHOES = [
    (".s8 a", None, -113, b"\x8f"),
    (".u8 a", "u1", np.True_, b"\x01"),
    (".u16 a", None, ctypes.c_uint16(65535), b"\xff\xff"),
    (".u32 a", None, 2**32 - 2, struct.pack("<I", 2**32 - 2)),
    (".s64 a", None, np.int64(2**62 + 1), struct.pack("<q", 2**62 + 1)),
    (".u64 a", None, None, bytes(8)),
    (".b16 a", "fp16", 42.0, struct.pack("<e", 42)),
    (".b16 a", "bf16", 1.99999, b"\x00\x40"),
    (".f32 a", None, 0.1, struct.pack("<f", 0.1)),
    (".f64 a", None, 0.1, struct.pack("<d", 0.1)),
    (".align 8 .b8 a[16]", None, Pair(1.5, -3), struct.pack("<dq", 1.5, -3)),
    (".align 16 .b8 a[16]", None, np.array([(1.5, -3)], "f8,i8")[0], struct.pack("<dq", 1.5, -3)),
    (".align 64 .b8 a[128]", None, bytes(range(128)), bytes(range(128))),
    (".align 8 .b8 a[5000]", None, bytes(range(250)) * 20, bytes(range(250)) * 20),
]


def echo(declared, signature, value, size):
    out = Buffer(b"\xa5" * size)  # No case expects this.
    kernel = kernlaunch.load(echo_kernel(declared, size))["echo"]
    kernel.bind(1, 1, signature=signature and f"_, {signature}")(out, value)
    return out.read()


@pytest.mark.parametrize(
    ("declared", "signature", "value", "expected"), ECHOES, ids=range(len(ECHOES))
)
def test_each_kind_of_value_comes_back_from_the_device(declared, signature, value, expected):
    echoed = echo(declared, signature, value, len(expected))
    with numeric_check():
        assert echoed == expected


def test_tensor_map_comes_back_from_the_device():
    require_architecture(90)
    tensor_map = TensorMap(Buffer((64, 64), "float16"), (8, 64), swizzle=128)
    echoed = echo(".align 64 .b8 a[128]", None, tensor_map, 128)
    with numeric_check():
        assert echoed == bytes(tensor_map)


def array_of(library, values):
    if library == "torch":
        return pytest.importorskip("torch").from_numpy(np.float32(values)).cuda()
    if library == "numba":
        return pytest.importorskip("numba.cuda", exc_type=ImportError).to_device(np.float32(values))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return pytest.importorskip(library).asarray(np.float32(values))


def assert_holds(buffer, values, stream=None):
    found = buffer.read_into(np.empty(len(values), np.float32), stream=stream)
    with numeric_check():
        assert found.tolist() == values


@pytest.fixture
def saxpy():
    return kernlaunch.load(ROOT / "examples/saxpy.ptx")["saxpy"]


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy", "numba"])
def test_each_librarys_array_is_read(saxpy, library):
    y = Buffer(np.ones(2, np.float32))
    x = array_of(library, [3, 4])
    saxpy[1, 32](2, 2.0, x, y)
    assert_holds(y, [7, 9])


@pytest.mark.parametrize("protocol", ["dlpack", "array interface"])
def test_launch_waits_for_a_slow_producer_and_the_host_does_not(saxpy, protocol):
    cupy = pytest.importorskip("cupy")
    x, y, consumer = cupy.zeros(1, "f4"), Buffer(np.zeros(1, np.float32)), Stream()
    fill, launch = (
        kernlaunch.load(HEADER + SLOW_FILL)["slow_fill"],
        saxpy.bind(1, 32, stream=consumer),
    )
    launch(0, 1.0, None, None)  # Loading code may wait for the device.
    kernlaunch.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as producer:
        fill.bind(1, 1, stream=producer)(x)
        if protocol != "dlpack":
            given = type("Array", (), {"__cuda_array_interface__": x.__cuda_array_interface__})()
        launch(1, 1.0, x if protocol == "dlpack" else given, y)
        with numeric_check():
            assert not producer.done
    assert_holds(y, [7], consumer)


def test_buffer_and_module_dropped_with_a_launch_queued(saxpy):
    x, y = Buffer(np.zeros(1, np.float32)), Buffer(np.zeros(1, np.float32))
    kernlaunch.load(HEADER + SLOW_FILL)["slow_fill"][1, 1](x)
    saxpy[1, 32](1, 1.0, x, y)
    del x
    assert_holds(y, [7])


def test_launches_on_a_stream_of_ours_run_in_order(saxpy):
    x, y, stream = Buffer(np.zeros(1, np.float32)), Buffer(np.ones(1, np.float32)), Stream()
    kernlaunch.load(HEADER + SLOW_FILL)["slow_fill"].bind(1, 1, stream=stream)(x)
    saxpy.bind(1, 32, stream=stream)(1, 2.0, x, y)
    assert_holds(y, [15], stream)


def test_graph_keeps_the_buffer_and_the_module_that_it_captured():
    torch = pytest.importorskip("torch")
    kernel = kernlaunch.load(ROOT / "examples/saxpy.ptx")["saxpy"]
    x, y = Buffer(np.float32([3, 4])), Buffer(np.zeros(2, np.float32))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel[1, 32](2, 2.0, x, y)
    del kernel, x
    gc.collect()
    kernlaunch.synchronize()  # This releases whatever the graph does not hold.
    in_its_place = [Buffer(np.float32([-1, -1])) for _ in range(8)]
    graph.replay()
    graph.replay()
    assert_holds(y, [12, 16])
    del graph, in_its_place
    kernlaunch.synchronize()


@pytest.fixture
def green_context():
    torch = pytest.importorskip("torch")
    contexts = pytest.importorskip("torch.cuda.green_contexts")
    torch.cuda.synchronize()
    return contexts.GreenContext.create(num_sms=8, device_id=0)


def test_green_context_that_is_current(saxpy, green_context):
    y = Buffer(np.ones(1, np.float32))
    green_context.set_context()
    try:
        saxpy[1, 32](1, 2.0, y, y)
        kernlaunch.synchronize()
    finally:
        green_context.pop_context()
    assert_holds(y, [3])


def test_stream_of_a_green_context_that_is_not_current(saxpy, green_context):
    y, stream = Buffer(np.ones(1, np.float32)), green_context.Stream()
    saxpy.bind(1, 32, stream=stream)(1, 2.0, y, y)
    assert_holds(y, [3], stream)


def ptx_of_many_shapes(folder):
    params = ", ".join(f".param {row[0].replace(' a', f' a{i}')}" for i, row in enumerate(ECHOES))
    (folder / "k.ptx").write_text(f"{HEADER}.visible .entry k({params}) {{ ret; }}")
    return folder / "k.ptx"


def images_from_ptxas(folder, arch):
    ptxas = [pytest.importorskip("triton").knobs.nvidia.ptxas.path, f"-arch={arch}"]
    ptx = ptx_of_many_shapes(folder)
    return [ptx, toolchain.build(ptxas, ptx, folder / "k.cubin")]


def images_from_nvcc(folder, arch):
    if not toolchain.NVCC or not shutil.which("g++"):
        pytest.skip("needs nvcc and g++")
    banner = subprocess.check_output([toolchain.NVCC, "--version"], text=True)
    major, minor = map(int, re.search(r"release (\d+)\.(\d+)", banner).groups())
    driver = kernlaunch._native.driver_version()
    if major > driver // 1000:
        pytest.skip(f"this driver loads nothing that nvcc {major}.{minor} makes")
    (folder / "k.cu").write_text(toolchain.generate(seed=1, count=30)[0])
    images = toolchain.nvcc_images(folder / "k.cu", arch)
    if major * 1000 + minor * 10 > driver:
        del images["ptx"]  # Of a later minor release, a driver takes machine code alone.
    if toolchain.CLANG:
        images["clang"] = toolchain.clang_images(folder / "k.cu", arch)["cubin"]
    return images.values()


@pytest.mark.parametrize("compile_images", [images_from_ptxas, images_from_nvcc])
def test_signatures_agree_with_the_driver(compile_images, tmp_path):
    images = compile_images(tmp_path, f"sm_{kernlaunch._native.current_architecture()}")
    cuda = ctypes.CDLL("libcuda.so.1")
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    offset, size = ctypes.c_size_t(), ctypes.c_size_t()
    for path in images:
        assert cuda.cuModuleLoadData(ctypes.byref(module), path.read_bytes()) == 0
        for name, signature in kernlaunch.signatures(path).items():
            assert cuda.cuModuleGetFunction(ctypes.byref(function), module, name.encode()) == 0
            for index, param in enumerate([*signature.params, None]):
                out = ctypes.byref(offset), ctypes.byref(size)
                status = cuda.cuFuncGetParamInfo(function, ctypes.c_size_t(index), *out)
                assert (status == 0) == (param is not None)
                assert not param or (
                    param.size == size.value and param.offset in (None, offset.value)
                )


def test_python_example_prints_the_right_numbers():
    example = ROOT / "examples/saxpy.py"
    printed = subprocess.check_output([sys.executable, example], text=True)
    with numeric_check():
        assert printed == "[12.0, 14.0, 16.0, 18.0]\n"


def test_c_example_prints_the_right_numbers(tmp_path):
    if not all(map(shutil.which, ["cmake", "make", "cc"])):
        pytest.skip("needs cmake, make and a C compiler")
    printed = subprocess.check_output([build_tiny_jit(tmp_path, from_the_wheel()), "x x * a +"])
    with numeric_check():
        assert sorted(map(float, printed.split())) == [0.5, 1.5, 4.5, 9.5]
