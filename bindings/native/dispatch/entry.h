// The callables that stand in Triton's classes, and the settings that Python gives us.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

void bind_dispatch(nb::module_& module);

}  // namespace kernlaunch
