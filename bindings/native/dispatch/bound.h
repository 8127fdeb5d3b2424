// What `kernel[grid]` evaluates to.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

// Both are mp_subscript slots: for any KernelInterface, and for a CompiledKernel.
PyObject* subscript_kernel(PyObject* kernel, PyObject* grid);
PyObject* subscript_compiled(PyObject* kernel, PyObject* grid);

void bind_bound_kernel(nb::module_& module);

}  // namespace kernlaunch
