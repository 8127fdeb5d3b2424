// The standalone API: any kernel, with no Triton.
#pragma once

#include "bindings/native/cpython/objects.h"
#include "signature/image.h"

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

// A kernlaunch.Signature, and a dict of them by name.
nb::object to_python(const std::string& name, const Signature& signature);
nb::dict to_python(const Kernels& kernels);

}  // namespace kernlaunch
