#include "bindings/native/telemetry/counters.h"

#include <map>

namespace kernlaunch {
namespace {

Mutex table_mutex;
auto& table = *new std::map<std::string, Counters>;

std::vector<const Counters*> all_counters() {
  const std::lock_guard lock(table_mutex);
  std::vector<const Counters*> all;
  all.reserve(table.size());
  for (const auto& [kernel, counters] : table) all.push_back(&counters);
  return all;
}

nb::dict stats() {
  nb::dict result;
  for (const Counters* counters : all_counters()) {
    nb::dict row;
    row["launches"] = load(counters->launches);
    row["fast_path"] = load(counters->fast_path);
    row["fallbacks"] = by_reason(counters->fallbacks);
    result[counters->name] = row;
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

nb::dict by_reason(const FallbackCounts& counts) {
  nb::dict named;
  for (std::size_t reason = 0; reason < counts.size(); ++reason) {
    if (const auto count = load(counts[reason]))
      named[name_of(static_cast<Fallback>(reason))] = count;
  }
  return named;
}

Counters& counters_for(const std::string& kernel) {
  const std::lock_guard lock(table_mutex);
  const auto [entry, is_new] = table.try_emplace(kernel);
  if (is_new) entry->second.name = entry->first.c_str();
  return entry->second;
}

void bind_counters(nb::module_& module) { module.def("stats", stats); }

}  // namespace kernlaunch
