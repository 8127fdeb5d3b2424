"""Threads with no context, other devices, and green contexts."""

from ctypes import byref, c_uint, c_uint64

from gpu import LEGACY_STREAM, Answer, Gpu, on_another_thread, spoils_the_process

_MULTIPROCESSORS = _DEFAULT_STREAM = _NON_BLOCKING = 1
_Resource = c_uint64 * 18  # CUdevResource


class _Green:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        whole, part = _Resource(), _Resource()
        gpu.do("cuDeviceGetDevResource", 0, whole, _MULTIPROCESSORS)
        gpu.do("cuDevSmResourceSplitByCount", part, byref(c_uint(1)), whole, None, 0, 8)
        descriptor = gpu.get("cuDevResourceGenerateDesc", part, 1)
        self.handle = gpu.get("cuGreenCtxCreate", descriptor, 0, _DEFAULT_STREAM)
        self.context = gpu.get("cuCtxFromGreenCtx", self.handle)

    def stream(self) -> int:
        return self._gpu.get("cuGreenCtxStreamCreate", self.handle, _NON_BLOCKING, 0)

    def context_of(self, stream: int) -> str:
        context = c_uint64()
        status = self._gpu.status("cuStreamGetCtx", stream, byref(context))
        names = {self.context: "green", self._gpu.context: "primary"}
        return names.get(context.value, "other") if status == "SUCCESS" else status

    def contexts_of(self, stream: int) -> Answer:
        context, green = c_uint64(), c_uint64()
        self._gpu.do("cuStreamGetCtx_v2", stream, byref(context), byref(green))
        return {"primary": context.value == self._gpu.context, "green": green.value == self.handle}


def thread_without_a_context(gpu: Gpu) -> Answer:
    """What works on a thread that has never had a context?"""
    stream, module, library = gpu.stream(), gpu.module(), gpu.library()
    return on_another_thread(
        lambda: {
            "current": gpu.try_get("cuCtxGetCurrent"),
            "device": gpu.try_get("cuCtxGetDevice"),
            "launch": gpu.launch(),
            "legacy stream's capture": gpu.capture_status(LEGACY_STREAM),
            "a stream's capture": gpu.capture_status(stream),
            "a stream's context": gpu.status("cuStreamGetCtx", stream, byref(c_uint64())),
            "unload a module": gpu.status("cuModuleUnload", module),
            "unload a library": gpu.status("cuLibraryUnload", library),
        }
    )


def stream_of_another_device(gpu: Gpu) -> Answer:
    """What can be put on another device's stream, without making its context current?"""
    kernel, event = gpu.library_kernel("at_most_64"), gpu.event(0)
    gpu.do("cuCtxSetCurrent", gpu.second_context())
    stream = gpu.stream()
    gpu.do("cuCtxSetCurrent", gpu.context)
    return {
        "function": gpu.launch(gpu.function("at_most_64"), stream=stream),
        "library kernel": gpu.launch(kernel, stream=stream),
        "wait for an event": gpu.status("cuStreamWaitEvent", stream, event, 0),
        "record an event": gpu.status("cuEventRecord", event, stream),
        "synchronize": gpu.status("cuStreamSynchronize", stream),
    }


def context_of_a_green_stream(gpu: Gpu) -> Answer:
    """What does the first cuStreamGetCtx give for a stream from cuGreenCtxStreamCreate?"""
    green = _Green(gpu)
    return {"context": green.context_of(green.stream())}


def contexts_of_a_green_stream(gpu: Gpu) -> Answer:
    """Does cuStreamGetCtx_v2 give both the primary context and the green one?"""
    green = _Green(gpu)
    answer = {"green stream": green.contexts_of(green.stream()), "before": green.contexts_of(0)}
    gpu.do("cuCtxSetCurrent", green.context)
    return {**answer, "while current": green.contexts_of(0)}


def stream_made_in_a_green_context(gpu: Gpu) -> Answer:
    """Does cuStreamCreate's stream belong to the green context that was current?"""
    green = _Green(gpu)
    gpu.do("cuCtxSetCurrent", green.context)
    stream = gpu.stream()
    gpu.do("cuCtxSetCurrent", gpu.context)
    return {"context": green.context_of(stream), **green.contexts_of(stream)}


def green_stream_from_the_primary_context(gpu: Gpu) -> Answer:
    """Do the primary context's functions, kernels and events work on a green stream?"""
    stream = _Green(gpu).stream()
    return {
        "library kernel": gpu.launch(gpu.library_kernel("store"), stream=stream),
        "function": gpu.launch(params=gpu.params(31), stream=stream),
        "event": gpu.status("cuEventRecord", gpu.event(), stream),
        "stored": gpu.stored(),
    }


def while_a_green_context_is_current(gpu: Gpu) -> Answer:
    """Is it a handle of its own, in which the primary context's functions and memory work?"""
    green = _Green(gpu)
    gpu.do("cuCtxSetCurrent", green.context)
    return {
        "is the primary": gpu.get("cuCtxGetCurrent") == gpu.context,
        "device": gpu.try_get("cuCtxGetDevice"),
        "pointer": gpu.outcome("cuPointerGetAttribute", 3, gpu.word),
        "launch": gpu.launch(params=gpu.params(32)),
        "stored": gpu.stored(),
    }


@spoils_the_process
def what_outlives_a_green_context(gpu: Gpu) -> Answer:
    """Can what was loaded and allocated in one be used and freed from the primary context?"""
    green = _Green(gpu)
    gpu.do("cuCtxSetCurrent", green.context)
    module, address = gpu.module(), gpu.get("cuMemAlloc_v2", 4096)
    function = gpu.function("store", module)
    gpu.do("cuCtxSetCurrent", gpu.context)
    gpu.do("cuGreenCtxDestroy", green.handle)
    return {
        "launch": gpu.launch(function),
        "wait": gpu.status("cuCtxSynchronize"),
        "unload": gpu.status("cuModuleUnload", module),
        "free": gpu.status("cuMemFree_v2", address),
    }


@spoils_the_process
def stream_of_a_destroyed_green_context(gpu: Gpu) -> Answer:
    """Can such a stream only be destroyed?"""
    green = _Green(gpu)
    stream = green.stream()
    gpu.do("cuGreenCtxDestroy", green.handle)
    return {
        "synchronize": gpu.status("cuStreamSynchronize", stream),
        "destroy": gpu.status("cuStreamDestroy_v2", stream),
    }


@spoils_the_process
def pushing_a_destroyed_green_context(gpu: Gpu) -> Answer:
    """Is it refused? The handle is stale, so a driver may as well crash."""
    green = _Green(gpu)
    gpu.do("cuGreenCtxDestroy", green.handle)
    return {"status": gpu.status("cuCtxPushCurrent_v2", green.context)}
