// The standalone API: any kernel, with no Triton.
#pragma once

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

// First among an owner's members or bases, so that it runs once the others are gone. It must be
// destroyed with the GIL, which it releases while the driver works.
struct ReleasesIdle {
  ReleasesIdle() = default;
  ReleasesIdle(const ReleasesIdle&) = default;
  ReleasesIdle& operator=(const ReleasesIdle&) = default;
  ~ReleasesIdle();
};

// Before an allocation or a load: frees what has been dropped, once enough of it is waiting.
void make_room();

}  // namespace kernlaunch
