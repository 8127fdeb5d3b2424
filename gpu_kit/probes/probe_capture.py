"""Which calls a stream capture allows, and which of those that it refuses ruin it."""

from collections.abc import Callable
from ctypes import byref, c_uint, c_void_p
from functools import partial

from gpu import (
    GLOBAL,
    LEGACY_STREAM,
    PER_THREAD_STREAM,
    PTX,
    RELAXED,
    THREAD_LOCAL,
    Answer,
    Gpu,
    on_another_thread,
    spoils_the_process,
)


def _during(
    gpu: Gpu,
    call: Callable[[], str],
    *,
    thread_mode: int = GLOBAL,
    capture_mode: int = GLOBAL,
    elsewhere: bool = False,
) -> str:
    """Return the call's status and then the capture's, as in "SUCCESS, ACTIVE"."""

    def attempt() -> str:
        gpu.do("cuCtxSetCurrent", gpu.context)
        before = gpu.set_capture_mode(thread_mode)
        status = call()
        gpu.set_capture_mode(before)
        return status

    stream = gpu.begin_capture(capture_mode)
    gpu.launch(stream=stream)
    answer = (
        f"{on_another_thread(attempt) if elsewhere else attempt()}, {gpu.capture_status(stream)}"
    )
    gpu.status("cuStreamEndCapture", stream, byref(c_void_p()))
    return answer


def _in_both_modes(gpu: Gpu, prepare: Callable[[], Callable[[], str]]) -> Answer:
    """`prepare` runs before each capture, and returns the call to make during it."""
    return {
        "default": _during(gpu, prepare()),
        "relaxed": _during(gpu, prepare(), thread_mode=RELAXED),
    }


def _unloading(gpu: Gpu) -> Callable[[], str]:
    """The module has run, so it is loaded even where loading is lazy."""
    module = gpu.module()
    gpu.launch(gpu.function("store", module))
    gpu.do("cuCtxSynchronize")
    return partial(gpu.status, "cuModuleUnload", module)


def allocating_in_a_capture(gpu: Gpu) -> Answer:
    """May the capturing thread call cuMemAlloc?"""
    return _in_both_modes(gpu, lambda: partial(gpu.outcome, "cuMemAlloc_v2", 8 << 20))


def allocating_pinned_memory_in_a_capture(gpu: Gpu) -> Answer:
    """May the capturing thread call cuMemAllocHost?"""
    return _in_both_modes(gpu, lambda: partial(gpu.outcome, "cuMemAllocHost_v2", 4096))


def freeing_in_a_capture(gpu: Gpu) -> Answer:
    """May the capturing thread call cuMemFree?"""
    return _in_both_modes(
        gpu, lambda: partial(gpu.status, "cuMemFree_v2", gpu.get("cuMemAlloc_v2", 8 << 20))
    )


def allocating_beside_a_capture(gpu: Gpu) -> Answer:
    """Which modes let another thread call cuMemAlloc?"""
    during = partial(_during, gpu, partial(gpu.outcome, "cuMemAlloc_v2", 4096), elsewhere=True)
    return {
        "default": during(),
        "relaxed": during(thread_mode=RELAXED),
        "thread-local thread": during(thread_mode=THREAD_LOCAL),
        "thread-local capture": during(capture_mode=THREAD_LOCAL),
    }


def loading_in_a_capture(gpu: Gpu) -> Answer:
    """May a kernel be loaded, given its attributes and first launched during a capture?"""
    stream = gpu.begin_capture()
    function = gpu.function("store", gpu.get("cuModuleLoadData", PTX))
    gpu.do("cuFuncSetAttribute", function, 8, 60 << 10)  # the dynamic shared memory limit
    return {
        "function": gpu.launch(function, stream=stream),
        "library kernel": gpu.launch(gpu.library_kernel("store"), stream=stream),
        "capture": gpu.capture_status(stream),
    }


def unloading_in_a_capture(gpu: Gpu) -> Answer:
    """May the capturing thread unload a module that the graph does not use?"""
    return _in_both_modes(gpu, lambda: _unloading(gpu))


def unloading_a_library_in_a_capture(gpu: Gpu) -> Answer:
    """May the capturing thread unload a library that the graph does not use?"""

    def prepare() -> Callable[[], str]:
        library = gpu.library()
        gpu.launch(gpu.library_kernel("store", library))
        gpu.do("cuCtxSynchronize")
        return partial(gpu.status, "cuLibraryUnload", library)

    return _in_both_modes(gpu, prepare)


def unloading_beside_a_capture(gpu: Gpu) -> Answer:
    """May another thread unload a module?"""
    return {
        "default": _during(gpu, _unloading(gpu), elsewhere=True),
        "relaxed": _during(gpu, _unloading(gpu), elsewhere=True, thread_mode=RELAXED),
    }


def waiting_for_the_context_in_a_capture(gpu: Gpu) -> Answer:
    """Does cuCtxSynchronize ruin a capture in every mode?"""
    return _in_both_modes(gpu, lambda: partial(gpu.status, "cuCtxSynchronize"))


def waiting_for_another_device_in_a_capture(gpu: Gpu) -> Answer:
    """May a relaxed thread wait for a device that is not being captured?"""
    other = gpu.second_context()

    def wait() -> str:
        gpu.do("cuCtxPushCurrent_v2", other)
        status = gpu.status("cuCtxSynchronize")
        gpu.outcome("cuCtxPopCurrent_v2")
        return status

    return {"relaxed": _during(gpu, wait, thread_mode=RELAXED)}


def copying_on_another_stream_in_a_capture(gpu: Gpu) -> Answer:
    """May the capturing thread copy from pageable memory on another stream, and wait for it?"""
    stream, value = gpu.stream(), c_uint(5)

    def copy() -> str:
        status = gpu.status("cuMemcpyAsync", gpu.word, byref(value), 4, stream)
        return gpu.status("cuStreamSynchronize", stream) if status == "SUCCESS" else status

    return _in_both_modes(gpu, lambda: copy)


def querying_an_event_in_a_capture(gpu: Gpu) -> Answer:
    """May the capturing thread ask after an event from before the capture?"""
    event = gpu.event(gpu.stream())
    gpu.do("cuCtxSynchronize")
    return _in_both_modes(gpu, lambda: partial(gpu.status, "cuEventQuery", event))


def querying_a_captured_event(gpu: Gpu) -> Answer:
    """Is an event that was recorded in the capture refused even to a relaxed thread?"""
    event = gpu.event(gpu.begin_capture(RELAXED))
    gpu.set_capture_mode(RELAXED)
    return {"status": gpu.status("cuEventQuery", event)}


def harmless_calls_in_a_capture(gpu: Gpu) -> Answer:
    """May streams and events be made and destroyed, and pointers looked up?"""
    stream = gpu.begin_capture()
    return {
        "stream": gpu.status("cuStreamDestroy_v2", gpu.get("cuStreamCreate", 1)),
        "event": gpu.status("cuEventDestroy_v2", gpu.event()),
        "pointer": gpu.outcome("cuPointerGetAttribute", 3, gpu.word),
        "context": gpu.status("cuStreamGetCtx", stream, byref(c_void_p())),
        "capture": gpu.capture_status(stream),
    }


def waiting_for_an_outside_event(gpu: Gpu) -> Answer:
    """May a captured stream wait for work that is not in the graph?"""
    event = gpu.event(gpu.stream())
    stream = gpu.begin_capture()
    status = gpu.status("cuStreamWaitEvent", stream, event, 0)
    return {"wait": status, "capture": gpu.capture_status(stream)}


def forking_a_capture(gpu: Gpu) -> Answer:
    """Does a stream that waits for a captured event join the capture, and have to come back?"""
    answer = {}
    for name in ("joined", "unjoined"):
        side, stream = gpu.stream(), gpu.begin_capture()
        gpu.do("cuStreamWaitEvent", side, gpu.event(stream), 0)
        answer["side stream"] = gpu.capture_status(side)
        gpu.launch(stream=side)
        if name == "joined":
            gpu.do("cuStreamWaitEvent", stream, gpu.event(side), 0)
        answer[name] = gpu.status("cuStreamEndCapture", stream, byref(c_void_p()))
    return answer


def legacy_stream_beside_a_blocking_capture(gpu: Gpu) -> Answer:
    """Does asking after the legacy stream reveal such a capture, and leave it whole?"""
    stream = gpu.begin_capture(blocking=True)
    return {"legacy": gpu.capture_status(LEGACY_STREAM), "capture": gpu.capture_status(stream)}


def default_streams_beside_a_capture(gpu: Gpu) -> Answer:
    """Are the default streams free while a non-blocking stream is captured, as torch's are?"""
    stream = gpu.begin_capture()
    return {
        "legacy": gpu.capture_status(LEGACY_STREAM),
        "per thread": gpu.capture_status(PER_THREAD_STREAM),
        "launch": gpu.launch(),
        "capture": gpu.capture_status(stream),
    }


def launching_in_a_ruined_capture(gpu: Gpu) -> Answer:
    """What do a launch and the capture's end give after a call has ruined it?"""
    stream = gpu.begin_capture()
    return {
        "wait": gpu.status("cuStreamSynchronize", stream),
        "launch": gpu.launch(stream=stream),
        "end": gpu.status("cuStreamEndCapture", stream, byref(c_void_p())),
        "afterwards": gpu.launch(stream=stream),
    }


@spoils_the_process
def freeing_outside_memory_in_a_capture(gpu: Gpu) -> Answer:
    """May a graph free stream-ordered memory that no graph allocated?"""
    address = gpu.get("cuMemAllocAsync", 4096, 0)
    gpu.do("cuCtxSynchronize")
    return {"status": gpu.status("cuMemFreeAsync", address, gpu.begin_capture())}
