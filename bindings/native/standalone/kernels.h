// Binding a kernel of the Python API, for a compiler whose kernels have launch rules of their own.
#pragma once

#include <vector>

#include "bindings/native/cpython/objects.h"
#include "launcher/plan.h"

namespace kernlaunch {

// An int, or one to three of them.
Grid read_grid(nb::handle given);

// The function that launches `kernel`, a kernlaunch.Kernel. Its last parameters are not the
// caller's: each gets that many `scratch_bytes` of device memory, or null for none. There may be
// two.
nb::object bind_launch(nb::handle kernel, const Grid& grid, const LaunchOptions& options,
                       nb::handle stream, const std::vector<std::size_t>& scratch_bytes = {});

}  // namespace kernlaunch
