// C++ kernels' names, which give the types that an image leaves out.
#pragma once

#include <optional>
#include <string>

#include "signature/signature.h"

namespace kernlaunch {

struct CppName {
  std::string name;        // ns::scale<float>
  std::string parameters;  // (float*, int)
};

// Nothing for a name that is not a mangled function's, or that would expand beyond all reason.
std::optional<CppName> demangle(const std::string& symbol);

// Narrows each parameter's kind to what the name says, where the two agree on its size.
void recover_kinds(const std::string& symbol, Signature& signature);

}  // namespace kernlaunch
