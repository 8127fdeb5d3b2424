#pragma once

#include "bindings/native/python.h"
#include "signature/image.h"

namespace kernlaunch {

// The tuple that kernlaunch._images makes a Signature from.
nb::object to_python(const std::string& name, const Signature& signature);

nb::list to_python(const Kernels& kernels);

}  // namespace kernlaunch
