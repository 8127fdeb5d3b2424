import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from scenarios import scenario
from scenarios.kernels import copy_tile, whole_numbers, zeros

describe = TensorDescriptor.from_tensor


@scenario()
def tma_kernel():
    # The last is large enough to escape the workaround for small tensors.
    cases = [(torch.float16, 64), (torch.bfloat16, 64), (torch.int8, 64), (torch.float32, 2048)]
    for dtype, rows in cases * 2:
        (host, x), out = whole_numbers(rows, 64, dtype=dtype), zeros(rows, 64, dtype=dtype)
        copy_tile[(rows // 32,)](describe(x, [32, 64]), describe(out, [32, 64]), 32)
        yield out, host


@scenario()
def descriptor_nan_padding():
    (host, x), out = whole_numbers(20, 64), zeros(32, 64)
    for _ in range(2):
        copy_tile[(1,)](describe(x, [32, 64], padding="nan"), describe(out, [32, 64]), 32)
    yield out, torch.cat([host, torch.full((12, 64), torch.nan)])


@scenario(triton=(3, 7))
def descriptor_rounding_to_tf32():
    (host, x), out = whole_numbers(32, 64), zeros(32, 64)
    for _ in range(2):
        copy_tile[(1,)](describe(x, [32, 64], round_f32_to_tf32=True), describe(out, [32, 64]), 32)
    yield out, host


@triton.jit
def copy_block(scale, source, target, origin):
    target.store(origin, source.load(origin) * scale)


@scenario()
def descriptor_ranks():
    for shape in [[64], [2, 4, 16], [2, 2, 2, 4, 16]] * 2:
        (host, x), out = whole_numbers(*shape), zeros(*shape)
        copy_block[(1,)](2.0, describe(x, shape), describe(out, shape), (0,) * len(shape))
        yield out, host * 2


@triton.jit
def copy_within_tuple(bundle):
    bundle[1][1].store([0, 0], bundle[0].load([0, 0]) + bundle[1][0])


@scenario(triton=(3, 8))
def descriptors_inside_tuples():
    (host, x), out = whole_numbers(32, 64), zeros(32, 64)
    for _ in range(2):
        copy_within_tuple[(1,)]((describe(x, [32, 64]), (5, describe(out, [32, 64]))))
    yield out, host + 5
