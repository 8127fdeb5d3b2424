import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia import hopper

from scenarios import scenario
from scenarios.kernels import whole_numbers, zeros

# Triton 3.8 renamed these.
load = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
save = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global
load_im2col = getattr(tma, "async_load_im2col", None)


@gluon.jit
def prepare(target):
    tile = gl.allocate_shared_memory(target.dtype, target.block_type.shape, target.layout)
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=1)
    mbarrier.expect(barrier, target.block_type.nbytes)
    return tile, barrier


@gluon.jit
def finish(target, tile, barrier):
    mbarrier.wait(barrier, phase=0)
    mbarrier.invalidate(barrier)
    save(target, [0, 0], tile)
    tma.store_wait(0)


@gluon.jit
def gluon_copy(source, target):
    tile, barrier = prepare(target)
    load(source, [0, 0], barrier, tile)
    finish(target, tile, barrier)


@gluon.jit
def gluon_im2col(source, target):
    tile, barrier = prepare(target)
    load_im2col(source, [0, 0, 0, 0], [0, 0], barrier, tile)
    finish(target, tile, barrier)


@gluon.jit
def first_dimension(source, out):
    gl.store(out, source.shape[0])


@scenario(arch=90)
def gluon_descriptor():
    for swizzle in [128, 32] * 2:
        layout = gl.NVMMASharedLayout(swizzle, 32, rank=2)
        (host, x), out = whole_numbers(16, 32), zeros(16, 32)
        gluon_copy[(1,)](
            *(hopper.TensorDescriptor.from_tensor(tensor, [16, 32], layout) for tensor in (x, out))
        )
        yield out, host


@scenario(triton=(3, 8), arch=90)
def im2col_descriptor():
    layout = gl.NVMMASharedLayout(128, 32, rank=2)
    (host, x), out = whole_numbers(1, 5, 6, 32), zeros(16, 32)
    source = hopper.TensorDescriptorIm2Col.from_tensor(
        x, [16, 32], layout, pixel_box_lower_corner=[0, 0], pixel_box_upper_corner=[-1, -2]
    )
    for _ in range(2):
        gluon_im2col[(1,)](source, hopper.TensorDescriptor.from_tensor(out, [16, 32], layout))
    yield out, host[0, :4, :4].reshape(16, 32)


@scenario(arch=100)
def padded_fp4_descriptor():
    layout = gl.NVMMASharedLayout(128, 8, rank=2, fp4_padded=True)
    x, out = zeros(48, 128, dtype=torch.uint8), zeros(1, dtype=torch.int32)
    for _ in range(2):
        first_dimension[(1,)](hopper.TensorDescriptor.from_tensor(x, [16, 64], layout), out)
    yield out, torch.tensor([48], dtype=torch.int32)
