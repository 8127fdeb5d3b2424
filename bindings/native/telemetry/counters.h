// What kernlaunch.stats() reports. Counts go up by increment().
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

// Why a call went to Triton's own `run`.
enum class Fallback : std::uint8_t {
  Compile,
  Autotune,
  Warmup,
  Skipped,
  BadCall,
  ChangedGlobal,
  // From here on, the same call would fall back again and again. Strict mode refuses these.
  Argument,
  Signature,
  PreRunHook,
  InspectionHook,
  Patched,
  AsyncCompile,
  None,
};

const char* name_of(Fallback reason);

using FallbackCounts = std::array<std::uint64_t, static_cast<std::size_t>(Fallback::None)>;

struct Counters {
  std::uint64_t launches = 0;
  std::uint64_t fast_path = 0;
  FallbackCounts fallbacks{};

  const char* name = nullptr;
  // The profiler's mutex protects these two.
  std::uint64_t profile_file = 0;
  std::size_t profile_slot = 0;  // in that file
};

// The counts that are not zero.
nb::dict by_reason(const FallbackCounts& counts);

// One record for each kernel name, which lives as long as the process.
Counters& counters_for(const std::string& kernel);

}  // namespace kernlaunch
