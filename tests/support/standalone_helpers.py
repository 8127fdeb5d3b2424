"""What the tests of the standalone API share."""

import ctypes
from contextlib import contextmanager

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


@contextmanager
def captured(handle):
    """Capture a stream as a C program would, and require that the capture survives.

    Gives a function that destroys the graph.
    """
    cuda, stream, graph = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(handle), ctypes.c_void_p()
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    try:
        yield lambda: cuda.cuGraphDestroy(graph)
    finally:
        assert cuda.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0


class ByDlpack:
    """Like a CuPy or JAX array."""

    def __init__(self, tensor, legacy=False):
        self.tensor, self.legacy, self.streams = tensor, legacy, []

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, stream=None, **options):
        if self.legacy and options:
            raise TypeError
        self.streams.append(stream)
        return self.tensor.__dlpack__(stream=-1, **options)


class ByInterface:
    """Like a Numba array."""

    def __init__(self, tensor, stream=None):
        self.tensor = tensor
        self.__cuda_array_interface__ = {**tensor.__cuda_array_interface__, "stream": stream}
