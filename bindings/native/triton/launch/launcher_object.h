// The Python type whose instances are called as `compiled.run(...)`.
#pragma once

#include "bindings/native/cpython/snapshot.h"
#include "bindings/native/triton/launch/launcher.h"

namespace kernlaunch {

// The launcher that calling `object` runs, for as long as the snapshot holds. Null if it is not one
// of ours, or its __call__ is overridden.
const TritonLauncher* watch_launcher(Snapshot& snapshot, nb::handle object);

}  // namespace kernlaunch
