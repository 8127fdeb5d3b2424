// Lets Python try each of CPython's layouts that we read in place. See
// kernlaunch/_triton/layouts.py.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

void bind_layout_probes(nb::module_& module);

}  // namespace kernlaunch
