#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace kernlaunch {

// Fibonacci hashing: each bit of `word` reaches the high bits of the result.
inline std::uint64_t fibonacci_hash(std::uint64_t word) { return word * 0x9e3779b97f4a7c15; }

// The entry for `key` in a direct-mapped table, whose size is a power of two.
template <typename Table>
auto& entry_for(Table& table, std::uint64_t key) {
  return table[fibonacci_hash(key) >> (64 - std::countr_zero(table.size()))];
}

template <typename Table>
auto& entry_for(Table& table, const void* key) {
  return entry_for(table, reinterpret_cast<std::uintptr_t>(key));
}

}  // namespace kernlaunch
