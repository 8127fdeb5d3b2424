"""Loading kernels, the limits of a launch, and tensor maps."""

import ctypes
from ctypes import byref, c_size_t, c_uint, c_uint64
from pathlib import Path

from gpu import PTX, Answer, Gpu

_MULTIPROCESSORS, _SHARED_OPT_IN = 16, 97  # device attributes
_MAX_DYNAMIC_SHARED, _LARGE_CLUSTERS = 8, 14  # function attributes
_COOPERATIVE, _CLUSTER = 2, 4  # launch attributes
_PRINTF_FIFO_SIZE = 1


def device_limits(gpu: Gpu) -> Answer:
    """Are the limits that do not vary with the architecture as the dry-run driver has them?"""
    return {
        "threads": gpu.attribute(1),
        "block": [gpu.attribute(number) for number in (2, 3, 4)],
        "grid": [gpu.attribute(number) for number in (5, 6, 7)],
        "shared": gpu.attribute(8),
    }


def parameters_are_copied_by_the_launch(gpu: Gpu) -> Answer:
    """May the frame be reused as soon as the launch returns?"""
    params = gpu.params(11)
    status = gpu.launch(params=params)
    params.values[1].value = 12
    return {"launch": status, "stored": gpu.stored()}


def shape_past_a_limit(gpu: Gpu) -> Answer:
    """What does a grid or a block out of range give, and does the context survive it?"""
    return {
        "empty grid": gpu.launch(grid=(0, 1, 1)),
        "grid y": gpu.launch(grid=(1, 65536, 1)),
        "block z": gpu.launch(block=(1, 1, 65)),
        "threads": gpu.launch(block=(64, 32, 1)),
        "afterwards": gpu.launch(),
    }


def launch_bounds(gpu: Gpu) -> Answer:
    """Are .maxntid and .reqntid enforced?"""
    at_most, exactly = gpu.function("at_most_64"), gpu.function("exactly_64")
    return {
        "limit": gpu.get("cuFuncGetAttribute", 0, at_most),
        "under .maxntid": gpu.launch(at_most),
        "over .maxntid": gpu.launch(at_most, block=(128, 1, 1)),
        "at .reqntid": gpu.launch(exactly, block=(64, 1, 1)),
        "under .reqntid": gpu.launch(exactly),
    }


def shared_memory_of_a_function(gpu: Gpu) -> Answer:
    """Does more than 48 KB need the attribute, and may that be raised to the device's limit?"""
    function, limit = gpu.function("store"), gpu.attribute(_SHARED_OPT_IN)
    return {
        "48 KB": gpu.launch(function, shared=48 << 10),
        "more": gpu.launch(function, shared=(48 << 10) + 1),
        "raise too far": gpu.status("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED, limit + 1),
        "raise": gpu.status("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED, limit),
        "at the limit": gpu.launch(function, shared=limit),
    }


def shared_memory_of_a_library_kernel(gpu: Gpu) -> Answer:
    """Does cuKernelSetAttribute hold for a kernel that has been launched already?"""
    kernel = gpu.library_kernel("store")
    return {
        "first": gpu.launch(kernel),
        "before": gpu.launch(kernel, shared=60 << 10),
        "raise": gpu.status("cuKernelSetAttribute", _MAX_DYNAMIC_SHARED, 60 << 10, kernel, 0),
        "after": gpu.launch(kernel, shared=60 << 10),
    }


def cluster_sizes(gpu: Gpu) -> Answer:
    """Must a cluster divide the grid, and does one of 16 blocks need the attribute?"""
    gpu.need_hopper()
    function = gpu.function("store")

    def launch(grid: int, cluster: int) -> str:
        return gpu.launch(function, grid=(grid, 1, 1), attribute=(_CLUSTER, cluster, 1, 1))

    answer = {"2 in 4": launch(4, 2), "2 in 3": launch(3, 2), "16": launch(16, 16)}
    gpu.do("cuFuncSetAttribute", function, _LARGE_CLUSTERS, 1)
    return {**answer, "16 allowed": launch(16, 16)}


def cooperative_grid_too_large(gpu: Gpu) -> Answer:
    """Is a cooperative launch limited to the blocks that can be resident at once?"""
    each = gpu.get("cuOccupancyMaxActiveBlocksPerMultiprocessor", gpu.store, 32, 0)
    most = each * gpu.attribute(_MULTIPROCESSORS)
    return {
        "resident": gpu.launch(grid=(most, 1, 1), attribute=(_COOPERATIVE, 1)),
        "one more": gpu.launch(grid=(most + 1, 1, 1), attribute=(_COOPERATIVE, 1)),
    }


def parameter_sizes(gpu: Gpu) -> Answer:
    """Does the driver give each parameter's size, and an error after the last?"""
    kernel, offset, size = gpu.library_kernel("mixed"), c_size_t(), c_size_t()
    sizes: list[int | str] = []
    for index in range(5):
        status = gpu.status("cuKernelGetParamInfo", kernel, index, byref(offset), byref(size))
        sizes.append(size.value if status == "SUCCESS" else status)
    return {"sizes": sizes}


def missing_kernel(gpu: Gpu) -> Answer:
    """What does a name that is not in the library give?"""
    return {"status": gpu.outcome("cuLibraryGetKernel", gpu.library(), b"missing")}


def ptx_that_cannot_run(gpu: Gpu) -> Answer:
    """What does loading PTX for a later architecture give?"""
    later = PTX.replace(b"sm_75", b"sm_990")
    return {"status": gpu.outcome("cuModuleLoadData", later)}


def printf_limit_after_printing(gpu: Gpu) -> Answer:
    """Can the printf buffer's size be set once a kernel has printed, even to what it is?"""
    before = gpu.status("cuCtxSetLimit", _PRINTF_FIFO_SIZE, 2 << 20)
    module = gpu.get("cuModuleLoadData", Path(__file__).with_name("printing.ptx").read_bytes())
    launch = gpu.launch(gpu.function("prints", module))
    gpu.do("cuCtxSynchronize")
    size = gpu.get("cuCtxGetLimit", _PRINTF_FIFO_SIZE)
    after = gpu.status("cuCtxSetLimit", _PRINTF_FIFO_SIZE, size)
    return {"before": before, "launch": launch, "after": after}


def _encode(
    gpu: Gpu, *, offset: int = 0, stride: int = 256, box: int = 64, swizzle: int = 0
) -> str:
    """A map of 256 by 256 bytes."""
    room = ctypes.create_string_buffer(256)
    aligned = -(-ctypes.addressof(room) // 128) * 128
    address = gpu.get("cuMemAlloc_v2", 1 << 17) + offset
    shape, strides = (c_uint64 * 2)(256, 256), (c_uint64 * 1)(stride)
    geometry = shape, strides, (c_uint * 2)(box, 64), (c_uint * 2)(1, 1)
    return gpu.status("cuTensorMapEncodeTiled", aligned, 0, 2, address, *geometry, 0, swizzle, 0, 0)


def tensor_map_rules(gpu: Gpu) -> Answer:
    """Is each rule that cuda.h gives for a tensor map enforced when it is encoded?"""
    gpu.need_hopper()
    return {
        "valid": _encode(gpu),
        "address": _encode(gpu, offset=8),
        "stride": _encode(gpu, stride=264),
        "inner box": _encode(gpu, box=8),
        "large box": _encode(gpu, box=272),
        "box wider than swizzle": _encode(gpu, swizzle=1),
    }
