// The part of Triton's CudaUtils that sets a kernel's attributes.
#pragma once

#include "launcher/driver.h"

namespace kernlaunch {

// Allows clusters of more than eight blocks.
void allow_large_clusters(CUfunction function);

}  // namespace kernlaunch
