// What `kernel[grid]` evaluates to.
#pragma once

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

// Both are mp_subscript slots: for any KernelInterface, and for a CompiledKernel.
PyObject* subscript_kernel(PyObject* kernel, PyObject* grid);
PyObject* subscript_compiled(PyObject* kernel, PyObject* grid);

}  // namespace kernlaunch
