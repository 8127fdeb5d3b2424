// The Python type whose instances are called as `compiled.run(...)`.
#pragma once

#include "bindings/native/snapshot.h"
#include "bindings/native/triton/launcher.h"

namespace kernlaunch {

// The launcher that calling `object` runs, for as long as the snapshot holds. Null if it is not one
// of ours, or its __call__ is overridden.
const TritonLauncher* watch_launcher(Snapshot& snapshot, nb::handle object);

void bind_launcher(nb::module_& module);

}  // namespace kernlaunch
