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
    row["fast_path"] = counters.fast_path;
    row["fallbacks"] = by_reason(counters.fallbacks);
    result[kernel.c_str()] = row;
  }
  return result;
}

}  // namespace

const char* name_of(Fallback reason) {
  // In the order of Fallback.
  constexpr std::array<const char*, static_cast<std::size_t>(Fallback::None)> kNames{
      "compile",  "autotune",  "warmup",       "skipped",         "bad_call", "changed_global",
      "argument", "signature", "pre_run_hook", "inspection_hook", "patched",  "async_compile"};
  return kNames.at(static_cast<std::size_t>(reason));
}

nb::dict by_reason(const decltype(Counters::fallbacks)& counts) {
  nb::dict named;
  for (std::size_t reason = 0; reason < counts.size(); ++reason) {
    if (counts[reason]) named[name_of(static_cast<Fallback>(reason))] = counts[reason];
  }
  return named;
}

Counters& counters_for(const std::string& kernel) {
  auto& [name, counters] = *all_counters().try_emplace(kernel).first;
  counters.name = name.c_str();
  return counters;
}

void bind_counters(nb::module_& module) { module.def("stats", stats); }

}  // namespace kernlaunch
