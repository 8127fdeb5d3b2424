"""Kernels and helpers that several scenarios and tests share."""

import torch
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def store(out, value):
    tl.store(out, value)


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        total += tl.dot(tl.load(a + rows * K + k[None, :]), tl.load(b + k[:, None] * N + columns))
    tl.store(c + rows * N + columns, total)


@triton.jit
def copy_tile(source, target, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS
    target.store([row, 0], source.load([row, 0]))


def whole_numbers(*shape, dtype=torch.float32):
    """A host tensor whose sums and products are exact, and its copy on the device."""
    host = torch.randint(-4, 5, shape).to(dtype)
    return host, host.cuda()


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype).cuda()


def allocate(size, alignment, stream):
    return torch.empty(size, dtype=torch.int8, device="cuda")
