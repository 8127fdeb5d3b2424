// The driver calls that Python makes off the launch path: devices, modules and limits.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

void bind_driver_calls(nb::module_& module);
void bind_driver_costs(nb::module_& module);

}  // namespace kernlaunch
