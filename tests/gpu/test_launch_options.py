"""Clusters, large shared memory and tensor maps through the Python API, on a real GPU."""

import ctypes

import numpy as np
import pytest

import kernlaunch
import toolchain
from gpu import numeric_check, ptx_header, require_architecture
from kernlaunch import Buffer, Stream, TensorMap, _native

CLUSTER_RANKS = """
.visible .entry ranks(.param .u64 out) {
  .reg .u64 %out; .reg .u32 %block, %rank, %size;
  ld.param.u64 %out, [out];
  mov.u32 %block, %ctaid.x;
  mov.u32 %rank, %cluster_ctarank;
  mov.u32 %size, %cluster_nctarank;
  mad.wide.u32 %out, %block, 8, %out;
  st.v2.u32 [%out], {%rank, %size};
  ret;
}"""

SHARED_SIZE = """
.extern .shared .align 4 .b8 memory[];
.visible .entry size_by_way_of_the_last_word(.param .u64 out) {
  .reg .u64 %out; .reg .u32 %size, %end, %found;
  ld.param.u64 %out, [out];
  mov.u32 %size, %dynamic_smem_size;
  mov.u32 %end, memory;
  add.u32 %end, %end, %size;
  st.volatile.shared.u32 [%end+-4], %size;
  ld.volatile.shared.u32 %found, [%end+-4];
  st.u32 [%out], %found;
  ret;
}"""

TILE = (16, 32)

# One thread loads a tile of float32 at the tensor's origin, and copies it out.
LOAD_TILE = """
.visible .entry load_tile(.param .u64 out, .param .align 64 .b8 map[128]) {
  .shared .align 128 .b8 tile[2048];
  .shared .align 8 .b64 barrier;
  .reg .u64 %out, %map; .reg .u32 %zero, %at, %end, %word; .reg .u16 %none; .reg .pred %done;
  ld.param.u64 %out, [out];
  mov.b64 %map, map;
  cvta.param.u64 %map, %map;
  mov.u32 %zero, 0;
  mov.u16 %none, 0;
  mbarrier.init.shared::cta.b64 [barrier], 1;
  fence.proxy.async;
  mbarrier.arrive.expect_tx.shared::cta.b64 _, [barrier], 2048;
  COPY;
wait:
  mbarrier.try_wait.parity.shared::cta.b64 %done, [barrier], 0;
  @!%done bra wait;
  mov.u32 %at, tile;
  add.u32 %end, %at, 2048;
next:
  ld.shared.u32 %word, [%at];
  st.u32 [%out], %word;
  add.u32 %at, %at, 4;
  add.u64 %out, %out, 4;
  setp.eq.u32 %done, %at, %end;
  @!%done bra next;
  ret;
}"""
TILED = """cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes
    [tile], [%map, {%zero, %zero}], [barrier]"""
IM2COL = """cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes
    [tile], [%map, {%zero, %zero, %zero, %zero}], [barrier], {%none, %none}"""


@pytest.fixture
def load(tmp_path):
    """Loads a kernel that ptxas has accepted, which the dry-run driver would not find out."""

    def assembled(body, architecture):
        require_architecture(architecture)
        source = tmp_path / "kernel.ptx"
        source.write_text(ptx_header(architecture) + body)
        ptxas = pytest.importorskip("triton").knobs.nvidia.ptxas.path
        toolchain.build([ptxas, "-arch=sm_90"], source, tmp_path / "kernel.cubin")
        [kernel] = kernlaunch.load(source).values()
        return kernel

    return assembled


@pytest.mark.parametrize("size", [2, 8, 16])
def test_blocks_run_in_clusters_of_the_size_asked_for(load, size):
    kernel, out = load(CLUSTER_RANKS, 90), Buffer(np.zeros((2 * size, 2), np.uint32))
    if size > 8 and _native.current_architecture() // 10 not in (9, 10):
        pytest.skip("only data-centre devices have clusters of more than 8 blocks")
    kernel.bind(2 * size, 1, cluster=size)(out)
    found = out.read_into(np.empty(out.shape, np.uint32))
    with numeric_check():
        assert found.tolist() == [[block % size, size] for block in range(2 * size)]


@pytest.mark.parametrize("on_a_stream", [False, True])
@pytest.mark.parametrize("size", [48 << 10, (48 << 10) + 4, 64 << 10])
def test_shared_memory_limit_is_raised_as_needed(load, size, on_a_stream):
    out, stream = Buffer(bytes(4)), Stream() if on_a_stream else None
    load(SHARED_SIZE, 70).bind(1, 1, shared=size, stream=stream)(out)
    found = int.from_bytes(out.read(stream=stream), "little")
    with numeric_check():
        assert found == size


def counting(*shape):
    host = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    return host, Buffer(host)


def assert_loads(kernel, tensor_map, expected):
    out = Buffer(np.zeros(TILE, np.float32))
    kernel[1, 1](out, tensor_map)
    found = out.read_into(np.empty(TILE, np.float32))
    with numeric_check():
        np.testing.assert_array_equal(found, expected)


def test_tile_is_loaded_through_a_tensor_map(load):
    kernel = load(LOAD_TILE.replace("COPY", TILED), 90)
    host, x = counting(40, 64)
    assert_loads(kernel, TensorMap(x, TILE), host[:16, :32])


def test_window_is_loaded_through_an_im2col_map(load):
    """Before 3.8 Triton has no im2col descriptors, so this calls our encoder as it would."""
    kernel = load(LOAD_TILE.replace("COPY", IM2COL), 90)
    host, x = counting(1, 5, 6, 32)
    no_swizzle, float32, zero_fill = 0, 7, 0
    strides = [stride // host.itemsize for stride in host.strides]
    tensor = x.data_ptr(), no_swizzle, host.itemsize, float32, TILE, host.shape, strides, zero_fill
    encoded = _native.fill_im2col(*tensor, [0, 0], [-1, -2], [1, 1, 1, 1])
    tensor_map = ctypes.string_at(encoded.tma_desc_cpu_ptr(), 128)
    assert_loads(kernel, tensor_map, host[0, :4, :4].reshape(TILE))
