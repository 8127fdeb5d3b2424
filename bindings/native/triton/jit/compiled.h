// compiled[grid](...), which launches one CompiledKernel with no specialisation.
#pragma once

#include "bindings/native/cpython/call.h"

namespace kernlaunch {

// Null, with nothing done, where the caller has to use Triton's own runner.
nb::object run_compiled(PyObject* kernel, PyObject* grid, const Call& call);

}  // namespace kernlaunch
