#include "bindings/native/counters.h"

#include <map>

namespace kernlaunch {
namespace {

std::map<std::string, Counters>& all_counters() {
  static auto& table = *new std::map<std::string, Counters>;
  return table;
}

nb::dict stats() {
  nb::dict result;
  for (const auto& [kernel, counters] : all_counters()) {
    nb::dict row;
    row["launches"] = counters.launches;
    result[kernel.c_str()] = row;
  }
  return result;
}

}  // namespace

Counters& counters_for(const std::string& kernel) { return all_counters()[kernel]; }

void bind_counters(nb::module_& module) { module.def("stats", stats); }

}  // namespace kernlaunch
