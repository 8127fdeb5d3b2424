// Reading a grid.
#pragma once

#include "bindings/native/triton/launch/launcher.h"

namespace kernlaunch {

// A tuple or list of small ints, read without running any Python. False for anything else.
[[gnu::always_inline]] inline bool read_plain_grid(PyObject* object, Grid& grid) {
  if (!PyTuple_CheckExact(object) && !PyList_CheckExact(object)) return false;
  const auto held = snapshot_items(object);
  const Objects sizes = items_of(held.ptr());
  return !sizes.empty() && read_small_int(sizes[0], grid.x) &&
         (sizes.size() < 2 || read_small_int(sizes[1], grid.y)) &&
         (sizes.size() < 3 || read_small_int(sizes[2], grid.z));
}

// Any grid that Triton takes. It may run Python. Verify mode checks the result.
Grid read_any_grid(nb::handle grid, const char* kernel);

}  // namespace kernlaunch
