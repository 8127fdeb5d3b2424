// Python values to the parts of a tensor map.
#pragma once

#include "bindings/native/cpython/objects.h"
#include "launcher/tensor_map.h"

namespace kernlaunch {

// Reads a sequence of exactly `count` ints.
void read_extents(nb::handle sequence, unsigned count, Extents& extents, const char* what);

GlobalTensor read_global_tensor(std::uint64_t address, nb::handle shape, nb::handle strides,
                                bool nan_fill);

// An encoded map as Triton's utilities give it. Inductor too knows these objects by the name alone.
inline constexpr const char* kPyCUtensorMap = "triton.backends.nvidia.PyCUtensorMap";
bool is_tensor_map(PyObject* object);
const CUtensorMap& read_tensor_map(PyObject* object);

}  // namespace kernlaunch
