// Host calls of triton.cdiv and triton.next_power_of_2.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

// Answers calls with plain ints in their class's call slot. The objects, their class's attributes
// and so what kernels compile to stay as they are.
void speed_up_arithmetic(nb::handle cdiv, nb::handle next_power_of_2);

}  // namespace kernlaunch
