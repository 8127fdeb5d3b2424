// Reading a grid.
#pragma once

#include <string>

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

// The three sizes of any grid that Triton takes, as it passes them to a launcher.
struct GridItems {
  GridItems(nb::handle grid, const std::string& kernel);
  Grid read(const std::string& kernel) const;

  std::array<nb::object, 3> sizes;
};

}  // namespace kernlaunch
