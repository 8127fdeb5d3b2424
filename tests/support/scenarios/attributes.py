import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from scenarios import scenario
from scenarios.kernels import add, allocate, matmul, whole_numbers, zeros


@scenario(arch=90)
def clusters():
    (hx, x), (hy, y) = whole_numbers(8192), whole_numbers(8192)
    for ctas in [2, 4, 16] * 2:
        out = zeros(8192)
        add[(2,)](x, y, out, 8192, BLOCK=4096, num_ctas=ctas)
        yield out, hx + hy


@triton.jit
def meet(counter, out):
    tl.atomic_add(counter, 1)
    while tl.atomic_add(counter, 0) < tl.num_programs(0):
        pass
    tl.store(out + tl.program_id(0), tl.atomic_add(counter, 0))


@scenario()
def cooperative_launch():
    for _ in range(2):
        counter, out = zeros(1, dtype=torch.int32), zeros(8, dtype=torch.int32)
        meet[(8,)](counter, out, launch_cooperative_grid=True)
        yield out, torch.full((8,), 8, dtype=torch.int32)


@triton.jit
def increment_after_wait(x):
    gdc_wait()
    tl.store(x, tl.load(x) + 1)
    gdc_launch_dependents()


@scenario(arch=90)
def programmatic_dependent_launch():
    x = zeros(1)
    for _ in range(5):
        increment_after_wait[(1,)](x, launch_pdl=True)
    yield x, torch.tensor([5.0])


@scenario()
def large_shared_memory():
    (ha, a), (hb, b) = (whole_numbers(256, 256, dtype=torch.float16) for _ in range(2))
    c = zeros(256, 256)
    for _ in range(2):
        compiled = matmul[(2, 2)](a, b, c, 256, 256, 256, 128, 128, 64, num_stages=3, num_warps=8)
    assert compiled.metadata.shared > 48 * 1024
    yield c, ha.float() @ hb.float()


@triton.jit
def copy_by_device_descriptor(source, out, ROWS: tl.constexpr):
    descriptor = tl.make_tensor_descriptor(source, [64, 32], [32, 1], [ROWS, 32])
    row = tl.program_id(0) * ROWS
    at = (row + tl.arange(0, ROWS))[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + at, descriptor.load([row, 0]))


@scenario(arch=90)
def global_scratch():
    triton.set_allocator(allocate)
    host, x = whole_numbers(64, 32)
    for _ in range(2):
        out = zeros(64, 32)
        compiled = copy_by_device_descriptor[(4,)](x, out, 16)
        assert compiled.metadata.global_scratch_size > 0
        yield out, host


@scenario()
def profile_scratch():
    (hx, x), out = whole_numbers(64), zeros(64)
    compiled = add[(1,)](x, x, zeros(64), 64, BLOCK=32)
    metadata = compiled.metadata._replace(profile_scratch_size=96, profile_scratch_align=32)
    launcher = triton.runtime.driver.active.launcher_cls(compiled.src, metadata)
    requests = []

    def allocate_and_note(size, alignment, stream):
        requests.append([size, alignment, stream])
        return allocate(size, alignment, stream)

    triton.runtime._allocation.set_profile_allocator(allocate_and_note)
    call = (2, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None)
    launcher(*call, x, x, out, 64, 32)
    triton.runtime._allocation.set_profile_allocator(triton.runtime._allocation.NullAllocator())
    if hasattr(triton.runtime.driver.active, "allocate_default_profile_scratch"):
        launcher(*call, x, x, out, 64, 32)
    assert requests == [[192, 32, 0]]
    yield out, hx * 2


@triton.jit
def count_programs(out):
    tl.atomic_add(out, 1 + 10 * tl.program_id(1) + 100 * tl.program_id(2))


@scenario()
def grid_forms():
    forms = [(2,), [2, 2], torch.Size([2, 2, 2]), lambda meta: (3,), (0,), (2, 0), (2, 1, 1, 9)]
    for grid, total in zip(forms * 2, [2, 24, 448, 3, 0, 0, 2] * 2, strict=True):
        out = zeros(1, dtype=torch.int32)
        count_programs[grid](out)
        yield out, torch.tensor([total], dtype=torch.int32)
