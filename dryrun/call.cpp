#include "dryrun/call.h"

#include <pthread.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "dryrun/device.h"
#include "dryrun/trace.h"

namespace dryrun {
namespace {

struct Fault {
  CUresult code;
  int skip;
};

struct Faults {
  std::map<std::string, Fault, std::less<>> due;

  // KERNLAUNCH_DRY_RUN_FAIL lists "function code skip" triples, separated by spaces.
  Faults() {
    const char* text = std::getenv("KERNLAUNCH_DRY_RUN_FAIL");
    std::istringstream words(text ? text : "");
    std::string name;
    for (int code = 0, skip = 0; words >> name >> code >> skip;) {
      due[name] = {static_cast<CUresult>(code), skip};
    }
  }
};

struct Lock {
  std::recursive_mutex mutex;

  // A child must not inherit a lock that another thread holds.
  Lock() {
    pthread_atfork([] { model_mutex().lock(); }, [] { model_mutex().unlock(); },
                   [] { new (&model_mutex()) std::recursive_mutex; });
  }
};

// "CUresult dryrun::cuMemAlloc_v2(...)" gives "cuMemAlloc".
std::string_view bare_name(std::string_view pretty) {
  pretty = pretty.substr(0, pretty.find('('));
  pretty = pretty.substr(pretty.find_last_of(" :") + 1);
  return pretty.substr(0, pretty.rfind("_v"));
}

// The profiler's clock.
unsigned long long ticks() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return std::chrono::steady_clock::now().time_since_epoch().count();
#endif
}

[[gnu::tls_model("initial-exec")]] thread_local unsigned long long own_ticks = 0;
[[gnu::tls_model("initial-exec")]] thread_local int call_depth = 0;

}  // namespace

OwnTime::OwnTime() {
  if (call_depth++ == 0) own_ticks -= ticks();
}

OwnTime::~OwnTime() {
  if (--call_depth == 0) own_ticks += ticks();
}

std::recursive_mutex& model_mutex() { return immortal<Lock>().mutex; }

void inject_fault(std::string_view pretty_function) {
  auto& due = immortal<Faults>().due;
  if (due.empty()) return;
  const auto fault = due.find(bare_name(pretty_function));
  if (fault == due.end() || fault->second.skip-- > 0) return;
  const CUresult code = fault->second.code;
  due.erase(fault);
  note_fault(code);
  throw Failure{code};
}

CUresult refuse(std::string_view what) {
  const std::lock_guard lock(model_mutex());
  if (immortal<std::set<std::string>>().emplace(what).second) {
    std::fprintf(stderr, "kernlaunch dry run: %s is not modelled\n", std::string(what).c_str());
    Record().text("event", "refused").text("name", what).write();
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

int setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text && *text ? static_cast<int>(std::strtol(text, nullptr, 10)) : fallback;
}

DRYRUN_API void kernlaunchDryRunFail(const char* function, int code, int skip) {
  const std::lock_guard lock(model_mutex());
  immortal<Faults>().due[function] = {static_cast<CUresult>(code), skip};
}

DRYRUN_API int kernlaunchDryRunCancel(const char* function) {
  const std::lock_guard lock(model_mutex());
  return static_cast<int>(immortal<Faults>().due.erase(function));
}

DRYRUN_API void kernlaunchDryRunSetInstant(int on) { instant_mode = on != 0; }

DRYRUN_API unsigned long long kernlaunchDryRunOwnTicks() { return own_ticks; }

DRYRUN_API unsigned long long kernlaunchDryRunLaunches() { return launch_count; }

}  // namespace dryrun
