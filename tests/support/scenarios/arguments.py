import enum
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from scenarios import scenario
from scenarios.kernels import add, store, whole_numbers, zeros


@scenario()
def plain_kernel():
    (hx, x), (hy, y), out = whole_numbers(1000), whole_numbers(1000), zeros(1000)
    for _ in range(3):
        add[(8,)](x, y, out, 1000, BLOCK=128)
    yield out, hx + hy


@triton.jit
def store_integers(
    out,
    a: tl.int1,
    b: tl.int8,
    c: tl.int16,
    d: tl.int32,
    e: tl.int64,
    f: tl.uint8,
    g: tl.uint16,
    h: tl.uint32,
    i: tl.uint64,
):
    values = (a, b, c, d, e, f, g, h, i)
    for at in tl.static_range(9):
        tl.store(out + at, values[at].to(tl.int64))


@triton.jit
def store_floats(out, a: tl.float16, b: tl.bfloat16, c: tl.float32, d: tl.float64):
    values = (a, b, c, d)
    for at in tl.static_range(4):
        tl.store(out + at, values[at].to(tl.float64))


@scenario()
def annotated_scalars():
    values = [True, 127, -(2**15), -(2**31), -(2**63), 255, 2**16 - 1, 2**32 - 1, 2**63 - 1]
    integers, floats = zeros(9, dtype=torch.int64), zeros(4, dtype=torch.float64)
    for _ in range(2):
        store_integers[(1,)](integers, *values)
        store_floats[(1,)](floats, 42.0, 1.99999, 0.1, 0.1)
    yield integers, torch.tensor(values)
    truncated = 1.9921875
    yield floats, torch.tensor([42, truncated, float(np.float32(0.1)), 0.1], dtype=torch.float64)


class Level(enum.IntEnum):
    HIGH = 7


@scenario()
def inferred_scalars():
    for value in [0, 1, 16, 17, -5, 2**31, -(2**40), True, Level.HIGH] * 2:
        out = zeros(1, dtype=torch.int64)
        store[(1,)](out, value)
        yield out, torch.tensor([int(value)])
    for value in [2**63 + 16, 2.5, np.float64(-0.75)] * 2:
        out = zeros(1)
        store[(1,)](out, value)
        yield out, torch.tensor([float(value)])


class Subclass(torch.Tensor):
    pass


class Duck:
    def __init__(self, tensor):
        self.dtype = tensor.dtype
        self.data_ptr = tensor.data_ptr


@scenario()
def pointer_kinds():
    (hx, x), (hy, y) = whole_numbers(65), whole_numbers(65)
    pinned = hx.pin_memory()
    for source in [x.as_subclass(Subclass), torch.nn.Parameter(x), Duck(x), pinned] * 2:
        out = zeros(64)
        add[(1,)](source, y, out, 64, BLOCK=64)
        yield out, (hx + hy)[:64]
    for _ in range(2):
        add[(1,)](x[1:], y[1:], out, 64, BLOCK=64)
        add[(1,)](x[:0], y[:0], out[:0], 0, BLOCK=64)
    yield out, (hx + hy)[1:]


@scenario()
def registered_host_memory():
    pages = torch.ones(4096)
    host = pages[(-pages.data_ptr() % 4096) // 4 :][:1024]
    torch.cuda.cudart().cudaHostRegister(host.data_ptr(), 4096, 0)
    out = zeros(64)
    for _ in range(2):
        add[(1,)](host, host[64:], out, 64, BLOCK=64)
    torch.cuda.synchronize()
    torch.cuda.cudart().cudaHostUnregister(host.data_ptr())
    yield out, torch.full((64,), 2.0)


@triton.jit
def load_or_default(source, out):
    if source is None:
        tl.store(out, -1.0)
    else:
        tl.store(out, tl.load(source))


@scenario()
def none_and_raw_addresses():
    host, x = whole_numbers(1)
    for source in [x, None] * 2:
        out = zeros(1)
        load_or_default[(1,)](source, out)
        yield out, host if source is x else torch.tensor([-1.0])
    compiled = add.warmup(x, x, out, 3, BLOCK=16, grid=(1,))
    compiled[1, 1, 1](None, None, None, 0, 16)
    compiled[1, 1, 1](x.data_ptr(), x.data_ptr(), out.data_ptr(), 1, 16)
    yield out, host * 2


class Pair(NamedTuple):
    scale: float
    source: torch.Tensor


@triton.jit
def use_tuples(out, nested, pair, empty, SHAPE: tl.constexpr):
    total = nested[0] + nested[1][0] * nested[1][1][0] + tl.load(nested[1][2])
    tl.store(out, total + pair.scale * tl.load(pair.source) + SHAPE[1] + len(empty))


@scenario()
def tuples():
    host, x = whole_numbers(1)
    for factor in [1, 5] * 2:
        out = zeros(1)
        use_tuples[(1,)](out, (3, (factor, (7, None), x), ()), Pair(2.0, x), (), (8, 9))
        yield out, 3 + factor * 7 + 3 * host + 9


@triton.jit
def sum_all(out, values):
    total = tl.full((), 0, tl.int64)
    for at in tl.static_range(len(values)):
        total += values[at]
    tl.store(out, total)


@scenario()
def many_arguments():
    # 300 fit the frame's first block no more, and 600 of eight bytes pass the old 4 KB limit.
    for values in [tuple(range(2, 302)), tuple(range(2**33, 2**33 + 600))] * 2:
        out = zeros(1, dtype=torch.int64)
        sum_all[(1,)](out, values)
        yield out, torch.tensor([sum(values)])


@triton.jit
def nothing():
    pass


@scenario()
def no_arguments():
    for _ in range(3):
        compiled = nothing[(1,)]()
    torch.cuda.synchronize()
    yield torch.tensor(compiled.n_max_threads >= 128), torch.tensor(True)
