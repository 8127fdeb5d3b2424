#pragma once

#include "bindings/native/cpython/objects.h"
#include "signature/image.h"

namespace kernlaunch {

// A kernlaunch.Signature, and a dict of them by name.
nb::object to_python(const std::string& name, const Signature& signature);

nb::dict to_python(const Kernels& kernels);

}  // namespace kernlaunch
