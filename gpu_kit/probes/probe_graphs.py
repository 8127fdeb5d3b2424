"""What a graph keeps: its nodes' parameters, its user objects and its memory."""

import ctypes
import threading
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

from gpu import Answer, Gpu, Params

_NO_DESTRUCTOR_SYNC = _MOVE = 1
_destructors: list[object] = []  # The driver may call one after its probe has ended.


class _KernelParams(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("params", c_void_p),
        ("extra", c_void_p),
        ("kernel", c_void_p),
        ("context", c_void_p),
    )


class _NodeParams(ctypes.Structure):
    _fields_ = (("type", c_int * 4), ("kernel", _KernelParams), ("reserved", c_uint64 * 21))


class _Captured:
    """A graph of one launch, which stores 21. The launch's own frame has changed since."""

    def __init__(self, gpu: Gpu, function: int | None = None) -> None:
        self._gpu = gpu
        self._stream, self._params = gpu.begin_capture(), gpu.params(21)
        gpu.launch(function, self._params, stream=self._stream)
        self._params.values[1].value = 20
        self.graph = gpu.end_capture(self._stream)
        node = c_uint64()
        gpu.do("cuGraphGetNodes", self.graph, byref(node), byref(c_size_t(1)))
        self.node = node.value
        self.executable = gpu.instantiate(self.graph)

    def kernel(self, params: Params, threads: int = 32) -> _KernelParams:
        return _KernelParams(self._gpu.store, (1, 1, 1), (threads, 1, 1), 0, params.address)

    def update(self, value: int, threads: int = 32) -> str:
        params = self._gpu.params(value)
        kernel = self.kernel(params, threads)
        status = self._gpu.status(
            "cuGraphExecKernelNodeSetParams_v2", self.executable, self.node, byref(kernel)
        )
        params.values[1].value = 0
        return status

    def value_in_node(self) -> int:
        kernel = _KernelParams()
        self._gpu.do("cuGraphKernelNodeGetParams_v2", self.node, byref(kernel))
        return c_uint.from_address(c_uint64.from_address(kernel.params + 8).value).value

    def replay(self) -> int:
        self._gpu.do("cuGraphLaunch", self.executable, self._stream)
        return self._gpu.stored()


def _user_object(gpu: Gpu) -> tuple[int, threading.Event]:
    destroyed = threading.Event()
    _destructors.append(ctypes.CFUNCTYPE(None, c_void_p)(lambda _: destroyed.set()))
    handle = gpu.get("cuUserObjectCreate", gpu.word, _destructors[-1], 1, _NO_DESTRUCTOR_SYNC)
    return handle, destroyed


def capture_copies_parameters(gpu: Gpu) -> Answer:
    """Does a captured launch keep the values that it was given?"""
    captured = _Captured(gpu)
    return {"node": captured.value_in_node(), "replay": captured.replay()}


def updating_an_executable(gpu: Gpu) -> Answer:
    """Does an update reach later replays, and leave the graph's own node alone?"""
    captured = _Captured(gpu)
    return {
        "before": captured.replay(),
        "update": captured.update(22),
        "after": captured.replay(),
        "node": captured.value_in_node(),
    }


def updating_by_the_generic_call(gpu: Gpu) -> Answer:
    """Does cuGraphExecNodeSetParams do the same?"""
    captured, params = _Captured(gpu), gpu.params(23)
    node = _NodeParams(kernel=captured.kernel(params))
    status = gpu.status("cuGraphExecNodeSetParams", captured.executable, captured.node, byref(node))
    return {"update": status, "after": captured.replay(), "node": captured.value_in_node()}


def updating_the_graph_only(gpu: Gpu) -> Answer:
    """Is an executable untouched by a later change to its graph?"""
    captured, params = _Captured(gpu), gpu.params(24)
    gpu.do("cuGraphKernelNodeSetParams_v2", captured.node, byref(captured.kernel(params)))
    return {"node": captured.value_in_node(), "replay": captured.replay()}


def updating_past_a_limit(gpu: Gpu) -> Answer:
    """Is an update checked as a launch is, and does a refused one change nothing?"""
    captured = _Captured(gpu)
    return {"update": captured.update(25, threads=2048), "replay": captured.replay()}


def updating_to_another_function(gpu: Gpu) -> Answer:
    """May an update replace the kernel?"""
    captured = _Captured(gpu, gpu.function("at_most_64"))
    return {"update": captured.update(26), "replay": captured.replay()}


def updating_another_graphs_node(gpu: Gpu) -> Answer:
    """Is a node of another graph refused?"""
    captured = _Captured(gpu)
    captured.node = _Captured(gpu).node
    return {"update": captured.update(27)}


def executable_outlives_its_graph(gpu: Gpu) -> Answer:
    """Can a library's kernel be captured, and replayed after the graph is destroyed?"""
    captured = _Captured(gpu, gpu.library_kernel("store"))
    gpu.do("cuGraphDestroy", captured.graph)
    return {"replay": captured.replay()}


def user_object_of_a_capture(gpu: Gpu) -> Answer:
    """Does an object given to a graph during its capture last as long as the executable?"""
    stream, graph = gpu.begin_capture(), c_uint64()
    gpu.do("cuStreamGetCaptureInfo_v2", stream, byref(c_int()), None, byref(graph), None, None)
    handle, destroyed = _user_object(gpu)
    gpu.do("cuGraphRetainUserObject", graph, handle, 1, _MOVE)
    gpu.launch(stream=stream)
    ended = gpu.end_capture(stream)
    executable = gpu.instantiate(ended)
    gpu.do("cuGraphDestroy", ended)
    gpu.do("cuGraphLaunch", executable, stream)
    gpu.do("cuCtxSynchronize")
    early = destroyed.wait(0.1)
    gpu.do("cuGraphExecDestroy", executable)
    gpu.do("cuCtxSynchronize")
    return {
        "same graph": ended == graph.value,
        "destroyed with the graph": early,
        "destroyed with the executable": destroyed.wait(2),
    }


def user_object_of_a_ruined_capture(gpu: Gpu) -> Answer:
    """Is an object destroyed when the capture that held it fails?"""
    stream, graph = gpu.begin_capture(), c_uint64()
    gpu.do("cuStreamGetCaptureInfo_v2", stream, byref(c_int()), None, byref(graph), None, None)
    handle, destroyed = _user_object(gpu)
    gpu.do("cuGraphRetainUserObject", graph, handle, 1, _MOVE)
    gpu.status("cuStreamSynchronize", stream)
    end = gpu.status("cuStreamEndCapture", stream, byref(graph))
    return {"end": end, "destroyed": destroyed.wait(2)}


def user_object_released_by_hand(gpu: Gpu) -> Answer:
    """Is an object destroyed when its only reference is released?"""
    handle, destroyed = _user_object(gpu)
    gpu.do("cuUserObjectRelease", handle, 1)
    return {"destroyed": destroyed.wait(2)}


def graph_memory_left_allocated(gpu: Gpu) -> Answer:
    """Must what a graph allocates be freed before its next replay?"""
    stream = gpu.begin_capture()
    address = gpu.get("cuMemAllocAsync", 4096, stream)
    executable = gpu.instantiate(gpu.end_capture(stream))
    return {
        "first": gpu.status("cuGraphLaunch", executable, stream),
        "second": gpu.status("cuGraphLaunch", executable, stream),
        "free": gpu.status("cuMemFreeAsync", address, stream),
        "third": gpu.status("cuGraphLaunch", executable, stream),
    }
