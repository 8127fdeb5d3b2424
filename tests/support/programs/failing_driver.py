"""Fails each of the named driver functions in turn, at every place where kernlaunch calls it."""

import ctypes
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import torch
import triton

import kernlaunch
from harness import BY_HAND, report
from kernlaunch import Buffer, DriverError, Stream, TensorMap, _native, dryrun
from scenarios.kernels import store, zeros

cuda = ctypes.CDLL("libcuda.so.1")
x, pinned = zeros(64), torch.empty(64).pin_memory()
compiled = store[(1,)](x, 2.0)
utils = triton.runtime.driver.active.utils
# The printf limit cannot be set once a module that may print has launched.
IMAGE = re.sub(r".*vprintf.*\n", "", BY_HAND.read_text())


def triton_calls():
    module, function, *_ = utils.load_binary(compiled.name, compiled.kernel, 100_000, 0)
    try:
        compiled.run(1, 1, 1, 0, function, compiled.packed_metadata, None, None, None, pinned, 2.0)
        utils.cuOccupancyMaxActiveClusters(function, 0, 2)
    finally:
        utils.unload_module(module)
    utils.get_device_properties(0)
    utils.is_stream_capturing(0)
    for size in (1 << 21, 1 << 20):
        utils.set_printf_fifo_size(size)
    layout = (x.data_ptr(), 0, 4, 7, [4, 4], [1, 4, 4, 4], [64, 16, 4, 1], 0)
    _native.fill_im2col(*layout, [0, 0], [0, 0], [1] * 4)
    _native.device_name(0)


def standalone_calls():
    module, stream, buffer = kernlaunch.load(IMAGE), Stream(), Buffer(16)
    interface = {**x.__cuda_array_interface__, "stream": stream.handle}
    launch = module["saxpy"].bind(1, 1, shared=100_000)
    launch(1, 1.0, buffer, SimpleNamespace(__cuda_array_interface__=interface))
    module["takes_map"].bind(1, 1, stream=stream)(TensorMap(x.view(4, 16), (4, 16)))
    buffer.read()
    captured, graph = module["nothing"].bind(1, 1, stream=stream), ctypes.c_void_p()
    handle = ctypes.c_void_p(stream.handle)
    assert cuda.cuStreamBeginCapture_v2(handle, 0) == 0
    try:
        captured()
    finally:
        assert cuda.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0
        assert cuda.cuGraphDestroy(graph) == 0
    del module, launch, captured, buffer
    kernlaunch.synchronize()


def work():
    triton_calls()
    standalone_calls()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(compiled[1, 1, 1], x, 2.0, stream=0).result()


def outcomes(function):
    for skip in range(1000):
        dryrun.fail(function, 999, skip)
        try:
            work()
        except DriverError as error:
            yield "raised" if error.code == 999 else repr(error)
        except RuntimeError as error:  # torch's own calls reach the same functions.
            yield "torch" if re.search("CUDA error|torch could not", str(error)) else repr(error)
        else:
            if dryrun.cancel_failure(function):
                return
            yield "absorbed"
        work()


work()
report({function: sorted(set(outcomes(function))) for function in sys.argv[1:]})
