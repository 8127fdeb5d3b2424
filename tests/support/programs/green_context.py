"""Uses a green context and its stream, and drops what was made there after it is destroyed."""

import ctypes
from types import SimpleNamespace

import kernlaunch
from harness import ROOT, report
from kernlaunch import _native

cuda = ctypes.CDLL("libcuda.so.1")
SM_RESOURCE, DEFAULT_STREAM, NON_BLOCKING = 1, 1, 1


def created(function, *arguments):
    handle = ctypes.c_void_p()
    assert function(ctypes.byref(handle), *arguments) == 0
    return handle


kernlaunch.set_device(0)
resource = ctypes.create_string_buffer(1024)
assert cuda.cuDeviceGetDevResource(0, resource, SM_RESOURCE) == 0
description = created(cuda.cuDevResourceGenerateDesc, resource, 1)
green = created(cuda.cuGreenCtxCreate, description, 0, DEFAULT_STREAM)
stream = created(cuda.cuGreenCtxStreamCreate, green, NON_BLOCKING, 0)

assert cuda.cuCtxPushCurrent_v2(created(cuda.cuCtxFromGreenCtx, green)) == 0
image = (ROOT / "examples/saxpy.ptx").read_bytes()
module = _native.load_binary("saxpy", image, 0, 0, oversized=False)[0]
saxpy, buffer = kernlaunch.load(image)["saxpy"], kernlaunch.Buffer(16)
created(cuda.cuCtxPopCurrent_v2)

interface = {"data": (buffer.data_ptr(), False), "stream": stream.value}
array = SimpleNamespace(__cuda_array_interface__=interface)
saxpy.bind(1, 1, shared=100_000, stream=stream.value)(1, 1.0, array, None)
saxpy[1, 1](1, 1.0, array, None)
kernlaunch.synchronize()

assert cuda.cuStreamDestroy_v2(stream) == 0
assert cuda.cuGreenCtxDestroy(green) == 0
buffer.read()
_native.unload_module(module)
del saxpy, buffer
kernlaunch.synchronize()
report(stream.value)
