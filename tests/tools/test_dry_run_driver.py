"""The dry-run driver is strict, and its image readers agree with ptxas."""

import ctypes
import mmap
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p
from pathlib import Path

import pytest
import torch
import triton

from kernlaunch import dryrun
from marks import needs_low_addresses
from scenarios.kernels import zeros

pytestmark = pytest.mark.in_process

cuda = ctypes.CDLL("libcuda.so.1")

PTX = """
// .entry in_a_comment(.param .u32 x)
.version 8.3
.target sm_90
.address_size 64
.visible .entry k({params}) {bounds} {{ {body} ret; }}
"""
MIXED = """.param .u8 a, .param .u64 .ptr .global .align 1 b, /* .param .u32 no, */ .param .f32 c,
    .param .align 64 .b8 d[128], .param .u16 e, .param .align 8 .b8 f[320]"""


def ptx(params="", bounds="", body=""):
    return PTX.format(params=params, bounds=bounds, body=body).encode()


def assemble(text, folder, arch="sm_90"):
    (folder / "k.ptx").write_bytes(text)
    ptxas = triton.knobs.nvidia.ptxas.path
    subprocess.run([ptxas, f"-arch={arch}", folder / "k.ptx", "-o", folder / "k.cubin"], check=True)
    return (folder / "k.cubin").read_bytes()


def load(image):
    zeros(1)  # Makes a context current.
    module, function = c_void_p(), c_void_p()
    assert cuda.cuModuleLoadData(byref(module), image) == 0
    assert cuda.cuModuleGetFunction(byref(function), module, b"k") == 0
    return module, function


def launch(function, grid=(1, 1, 1), block=(32, 1, 1), shared=0, stream=0):
    values = ctypes.create_string_buffer(8192)
    params = (c_void_p * 8)(*[ctypes.addressof(values)] * 8)
    return cuda.cuLaunchKernel(function, *grid, *block, shared, c_void_p(stream), params, None)


@pytest.fixture(params=["ptx", "cubin"])
def image(request, tmp_path):
    return lambda **parts: (
        ptx(**parts) if request.param == "ptx" else assemble(ptx(**parts), tmp_path)
    )


@pytest.mark.parametrize(
    ("params", "sizes"),
    [
        ("", []),
        (MIXED, [1, 8, 4, 128, 2, 320]),
        (".param .u32 a, .param .align 4 .b8 b[8000]", [4, 8000]),
    ],
    ids=["none", "mixed", "large"],
)
def test_parameter_sizes_come_from_the_image(driver, image, params, sizes):
    assert launch(load(image(params=params))[1]) == 0
    assert [len(param) // 2 for param in driver.events("launch")[0]["params"]] == sizes


def test_required_block_and_cluster_are_enforced(image):
    _, function = load(image(bounds=".reqntid 64, 2 .explicitcluster .reqnctapercluster 2"))
    assert launch(function, grid=(4, 1, 1), block=(64, 2, 1)) == 0
    assert launch(function, grid=(4, 1, 1), block=(128, 1, 1)) == 1
    assert launch(function, grid=(3, 1, 1), block=(64, 2, 1)) == 912


@pytest.mark.parametrize(
    "shape",
    [
        {"grid": (0, 1, 1)},
        {"grid": (1, 65536, 1)},
        {"block": (1, 1, 65)},
        {"block": (64, 32, 1)},
        {"shared": 48 * 1024 + 1},
    ],
)
def test_launch_beyond_a_limit_is_refused(shape):
    assert launch(load(ptx())[1], **shape) == 1


def test_static_shared_memory_lowers_the_dynamic_limit(tmp_path):
    body = ".shared .b8 s[4096]; .reg .b32 r; ld.volatile.shared.b32 r, [s];"
    _, function = load(assemble(ptx(body=body), tmp_path))
    assert launch(function, shared=44 * 1024) == 0
    assert launch(function, shared=44 * 1024 + 1) == 1


def test_cubin_for_another_architecture_is_refused(tmp_path):
    zeros(1)
    image = assemble(ptx().replace(b"sm_90", b"sm_80"), tmp_path, "sm_80")
    assert cuda.cuModuleLoadData(byref(c_void_p()), image) == 209


def test_launch_needs_the_functions_own_context():
    _, function = load(ptx())
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(launch, function).result() == 201
    with torch.cuda.device(1):
        zeros(1)
        assert launch(function) == 400


def test_unloaded_code_can_be_neither_launched_nor_replayed():
    (module, function), graph = load(ptx()), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert launch(function, stream=torch.cuda.current_stream().cuda_stream) == 0
    assert cuda.cuModuleUnload(module) == 0
    assert launch(function) == 400
    assert cuda.cuGraphLaunch(c_void_p(graph.raw_cuda_graph_exec()), None) == 400


def test_waiting_during_a_capture_ruins_it():
    zeros(1)
    stream = c_void_p()
    assert cuda.cuStreamCreate(byref(stream), 1) == 0
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    assert cuda.cuCtxSynchronize() == 900
    assert cuda.cuStreamEndCapture(stream, byref(c_void_p())) == 901


def test_what_is_not_modelled_is_refused_by_name(driver):
    assert cuda.cuArray3DCreate_v2(None, None) == 801
    assert [event["name"] for event in driver.events("refused")] == ["cuArray3DCreate_v2"]


def test_copies_reach_device_memory():
    assert torch.arange(5).cuda().cpu().tolist() == [0, 1, 2, 3, 4]


@needs_low_addresses
def test_memory_can_be_placed_where_the_real_driver_has_its_pools():
    with dryrun.low_addresses(), torch.cuda.use_mem_pool(torch.cuda.MemPool()):
        low = torch.arange(5).cuda()
    assert 0x302000000 <= low.data_ptr() < 2**40 < zeros(1).data_ptr()
    assert low.cpu().tolist() == [0, 1, 2, 3, 4]
    del low


def test_zeros_take_no_memory_however_they_are_made_or_copied():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    before = resident()
    first = torch.zeros(512 << 20, dtype=torch.uint8, device="cuda")
    first[(4 << 20) - 2 : (4 << 20) + 2] = torch.tensor([1, 2, 3, 4], dtype=torch.uint8)
    second = first[3:].clone()
    assert resident() - before < 64 << 20
    assert second[(4 << 20) - 6 : 4 << 20].tolist() == [0, 1, 2, 3, 4, 0]
    assert cuda.cuMemsetD8_v2(c_void_p(second.data_ptr()), 0, ctypes.c_size_t(second.numel())) == 0
    assert second[(4 << 20) - 6 : 4 << 20].tolist() == [0] * 6
    del first, second
    torch.cuda.empty_cache()
