// The last steps of a launch, which a program may watch with hooks or by replacing a part of the
// kernel.
#pragma once

#include "bindings/native/triton/jit/environment.h"
#include "bindings/native/triton/jit/watched_kernel.h"

namespace kernlaunch {

// Launches as Triton's `run` ends: with launch metadata, the hooks and `kernel.run`, each skipped
// where it is known to do nothing. `is_current` says that the environment and `target` still hold.
void finish_launch(const Environment& environment, const Launchable& target, bool is_current,
                   nb::handle grid, const LeadingArgs& to, Objects values);

}  // namespace kernlaunch
