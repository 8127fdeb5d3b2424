// kernel[grid](...) is kernel.run(..., grid=grid, warmup=False).
#pragma once

#include "bindings/native/cpython/call.h"

namespace kernlaunch {

// The keywords of that call: `grid`, `warmup`, and then the caller's. Throws if it has either.
nb::object keywords_with_grid(const Call& call);

// Runs `body` with the call that `run` gets.
template <typename Body>
nb::object with_grid(const Call& call, PyObject* grid, Body body) {
  const nb::object keywords = keywords_with_grid(call);
  const Objects values = call.values();
  ObjectBuffer args(values.size() + 2);
  PyObject** next = std::ranges::copy(values.first(call.positional), args.data()).out;
  *next++ = grid;
  *next++ = Py_False;
  std::ranges::copy(values.subspan(call.positional), next);
  return body(Call{args.data(), call.positional, keywords.ptr()});
}

inline nb::object call_run_method(PyObject* kernel, const Call& call, PyObject* grid) {
  return with_grid(call, grid, [&](const Call& full) { return full.on_method(kernel, names.run); });
}

}  // namespace kernlaunch
