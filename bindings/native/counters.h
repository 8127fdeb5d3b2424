// What kernlaunch.stats() reports. The GIL protects it.
#pragma once

#include <cstdint>
#include <string>

#include "bindings/native/python.h"

namespace kernlaunch {

struct Counters {
  std::uint64_t launches = 0;
};

// One record for each kernel name, which lives as long as the process.
Counters& counters_for(const std::string& kernel);

void bind_counters(nb::module_& module);

}  // namespace kernlaunch
