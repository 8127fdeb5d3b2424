#pragma once

#include <cstddef>
#include <functional>

namespace kernlaunch {

// Runs a recursive parser with `bytes` of stack, however little the calling thread has, and throws
// what it throws. Only the pages that it touches take memory.
void run_on_own_stack(std::size_t bytes, const std::function<void()>& body);

}  // namespace kernlaunch
