// The Python type whose instances are called as `compiled.run(...)`.
#pragma once

#include "bindings/native/triton/launcher.h"

namespace kernlaunch {

void bind_launcher(nb::module_& module);

}  // namespace kernlaunch
