#pragma once

#include <string_view>

namespace kernlaunch {

// LLVM recurses on brackets, and on definitions that name other definitions. Throws ImageError for
// text that goes deeper than the limits.
void check_ir_limits(std::string_view text);

}  // namespace kernlaunch
