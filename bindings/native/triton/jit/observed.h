// The last steps of a launch that somebody watches, with hooks or by replacing a part of the
// kernel.
#pragma once

#include "bindings/native/triton/jit/environment.h"
#include "bindings/native/triton/jit/grid.h"
#include "bindings/native/triton/jit/watched_kernel.h"

namespace kernlaunch {

// For a target that has a launcher. False, with nothing done, if the kernel adds launch metadata of
// its own.
bool launch_with_hooks(const Environment& environment, const Launchable& target,
                       const LeadingArgs& to, Objects values);

// kernel.run(x, y, z, stream, kernel.function, ...), with launch metadata and the current hooks.
void launch_as_triton_does(nb::handle kernel, nb::handle grid, const GridItems& items,
                           nb::handle stream, Objects values);

}  // namespace kernlaunch
