"""What the driver says of a pointer, for each kind of memory."""

import ctypes
import mmap
from ctypes import byref, c_int, c_uint

from gpu import Answer, Gpu, on_another_thread

_CONTEXT, _MEMORY_TYPE, _DEVICE_POINTER, _DEVICE_ORDINAL = 1, 2, 3, 9  # pointer attributes


def _attributes(gpu: Gpu, address: int) -> Answer:
    def ask(attribute: int, names: dict[int, str]) -> int | str:
        value = gpu.try_get("cuPointerGetAttribute", attribute, address)
        return value if isinstance(value, str) else names.get(value, "other")

    return {
        "device pointer": ask(_DEVICE_POINTER, {address: "same"}),
        "type": ask(_MEMORY_TYPE, {1: "host", 2: "device"}),
        "device": ask(_DEVICE_ORDINAL, {0: "first"}),
    }


def _is_known(gpu: Gpu, address: int) -> str:
    return gpu.outcome("cuPointerGetAttribute", _DEVICE_POINTER, address)


def _pooled(gpu: Gpu) -> int:
    address = gpu.get("cuMemAllocAsync", 4096, 0)
    gpu.do("cuCtxSynchronize")
    return address


class _Expandable:
    """Addresses for three granules, as torch reserves them for an expandable segment."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._properties = (c_int * 8)(1, 0, 1, 0)  # pinned, not shared, on a device, device 0
        self.granule = gpu.get("cuMemGetAllocationGranularity", self._properties, 0)
        self.base = gpu.get("cuMemAddressReserve", 3 * self.granule, 0, 0, 0)

    def map(self, index: int) -> None:
        handle = self._gpu.get("cuMemCreate", self.granule, self._properties, 0)
        self._gpu.do("cuMemMap", self.base + index * self.granule, self.granule, 0, handle, 0)
        self._gpu.do("cuMemRelease", handle)

    def open(self, count: int) -> None:
        access = (c_int * 3)(1, 0, 3)  # a device, device 0, read and write
        self._gpu.do("cuMemSetAccess", self.base, count * self.granule, access, 1)


def pointer_into_device_memory(gpu: Gpu) -> Answer:
    """What is said of an address inside memory from cuMemAlloc?"""
    return _attributes(gpu, gpu.word + 16)


def pointer_into_pinned_memory(gpu: Gpu) -> Answer:
    """What is said of an address inside memory from cuMemAllocHost?"""
    return _attributes(gpu, gpu.get("cuMemAllocHost_v2", 4096) + 16)


def pointer_into_pooled_memory(gpu: Gpu) -> Answer:
    """What is said of an address inside memory from cuMemAllocAsync?"""
    return _attributes(gpu, _pooled(gpu) + 16)


def pointer_into_expandable_memory(gpu: Gpu) -> Answer:
    """What is said of an address inside the second of two mappings?"""
    memory = _Expandable(gpu)
    memory.map(0)
    memory.map(1)
    memory.open(2)
    return _attributes(gpu, memory.base + memory.granule + 16)


def pointer_into_registered_memory(gpu: Gpu) -> Answer:
    """Has registered memory a device address, at the same offset, until it is unregistered?"""
    pages = mmap.mmap(-1, 1 << 16, flags=mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    gpu.do("cuMemHostRegister_v2", address, len(pages), 2)  # mapped for the device
    start, inside = (
        gpu.get("cuPointerGetAttribute", _DEVICE_POINTER, address + offset) for offset in (0, 16)
    )
    gpu.do("cuMemHostUnregister", address)
    return {"offset": inside - start, "unregistered": _is_known(gpu, address)}


def pointer_that_is_not_cudas(gpu: Gpu) -> Answer:
    """Are pageable memory, null and a bare offset refused?"""
    pageable = ctypes.create_string_buffer(64)
    return {
        "pageable": _is_known(gpu, ctypes.addressof(pageable)),
        "null": _is_known(gpu, 0),
        "offset": _is_known(gpu, 4096),
    }


def pointer_into_freed_memory(gpu: Gpu) -> Answer:
    """Is a freed address refused?"""
    address = gpu.get("cuMemAlloc_v2", 8 << 20)
    gpu.do("cuMemFree_v2", address)
    return {"status": _is_known(gpu, address)}


def pointer_as_expandable_memory_changes(gpu: Gpu) -> Answer:
    """Is an address known only while it is mapped and open to the device?"""
    memory = _Expandable(gpu)
    answer = {"reserved": _is_known(gpu, memory.base)}
    memory.map(0)
    answer["mapped"] = _is_known(gpu, memory.base)
    memory.open(1)
    answer["open"] = _is_known(gpu, memory.base)
    gpu.do("cuMemUnmap", memory.base, memory.granule)
    return {**answer, "unmapped": _is_known(gpu, memory.base)}


def copy_across_mappings(gpu: Gpu) -> Answer:
    """Can one copy span two mappings that lie side by side?"""
    memory, read = _Expandable(gpu), ctypes.create_string_buffer(8)
    memory.map(0)
    memory.map(1)
    memory.open(2)
    gpu.do("cuMemcpyHtoD_v2", memory.base + memory.granule - 4, b"abcdefgh", 8)
    gpu.do("cuMemcpyDtoH_v2", read, memory.base + memory.granule - 4, 8)
    return {"read": read.raw.decode("latin-1")}


def context_of_a_pointer(gpu: Gpu) -> Answer:
    """Which memory belongs to a context?"""
    memory = _Expandable(gpu)
    memory.map(0)
    memory.open(1)
    names: dict[int | str, str] = {gpu.context: "primary", 0: "none"}
    addresses = {"device": gpu.word, "pooled": _pooled(gpu), "expandable": memory.base}
    found = {k: gpu.try_get("cuPointerGetAttribute", _CONTEXT, v) for k, v in addresses.items()}
    return {kind: names.get(context, context) for kind, context in found.items()}


def device_pointer_without_a_context(gpu: Gpu) -> Answer:
    """Does asking for a device address need a current context?"""
    return {"status": on_another_thread(lambda: _is_known(gpu, gpu.word))}


def owner_without_a_context(gpu: Gpu) -> Answer:
    """Can a thread with no context ask which device has an address?"""
    ask = ("cuPointerGetAttribute", _DEVICE_ORDINAL, gpu.word)
    return {"device": on_another_thread(lambda: gpu.try_get(*ask))}


def pointer_into_another_device(gpu: Gpu) -> Answer:
    """Is another device's memory refused, where there is no peer access?"""
    gpu.do("cuCtxSetCurrent", gpu.second_context())
    return {
        "device pointer": _is_known(gpu, gpu.word),
        "device": gpu.try_get("cuPointerGetAttribute", _DEVICE_ORDINAL, gpu.word),
    }


def allocation_limits(gpu: Gpu) -> Answer:
    """What do no bytes and too many give, and does the context survive them?"""
    return {
        "none": gpu.outcome("cuMemAlloc_v2", 0),
        "too many": gpu.outcome("cuMemAlloc_v2", 1 << 44),
        "afterwards": gpu.launch(),
    }


def copy_to_pageable_memory(gpu: Gpu) -> Answer:
    """Does cuMemcpyAsync tell pageable host memory from the device's by itself?"""
    stream, written, read = gpu.stream(), c_uint(77), c_uint()
    gpu.do("cuMemcpyAsync", gpu.word, byref(written), 4, stream)
    gpu.do("cuMemcpyAsync", byref(read), gpu.word, 4, stream)
    gpu.do("cuStreamSynchronize", stream)
    return {"read": read.value}


def freeing_pooled_memory_at_once(gpu: Gpu) -> Answer:
    """Does cuMemFree take memory from cuMemAllocAsync?"""
    return {"status": gpu.status("cuMemFree_v2", _pooled(gpu))}
