// The Python object that holds an encoded tensor map.
#pragma once

#include <cuda.h>

#include "bindings/native/python.h"

namespace kernlaunch {

bool is_tensor_map(PyObject* object);

// The map inside one of our objects, or inside one that stock Triton made.
const CUtensorMap& read_tensor_map(PyObject* object);

// Adds the type, and the two functions that encode a map into a new object.
void bind_tensor_maps(nb::module_& module);

}  // namespace kernlaunch
