"""From CUDA C++ text to a result, here and through a worker. It needs `kernlaunch[compile]`."""

from array import array

import kernlaunch

SOURCE = """
template <typename T> __global__ void scale(T* values, T factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] *= factor;
}
"""


def triple(place):
    """`place` is kernlaunch itself, or a worker: both are used in the same way."""
    module = place.load(place.compile(SOURCE, instantiate=["scale<float>"]))
    values = place.Buffer(array("f", [1, 2, 3, 4]))
    module["scale<float>"][1, 32](values, 3.0, 4)
    return array("f", values.read()).tolist()  # On a GPU: [3.0, 6.0, 9.0, 12.0]


print("here:  ", triple(kernlaunch))
with kernlaunch.connect() as worker:
    print("worker:", triple(worker))
