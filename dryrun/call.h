// What every entry point shares: the lock, injected faults, and the way failures are reported.
#pragma once

#include <cuda.h>

#include <atomic>
#include <mutex>
#include <source_location>
#include <string_view>

#define DRYRUN_API extern "C" __attribute__((visibility("default")))

namespace dryrun {

struct Failure {
  CUresult code;
};

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{code};
}

// Says on standard error and in the trace that `what` is not modelled.
CUresult refuse(std::string_view what);

// While set, the calls on a launch's path check nothing, record nothing and return at once.
inline std::atomic<bool> instant_mode{false};
inline bool instant() { return instant_mode.load(std::memory_order_relaxed); }

// Launches in instant mode too. Benchmarks read it from one thread, so it need not be exact.
inline std::atomic<unsigned long long> launch_count{0};
inline void count_launch() {
  launch_count.store(launch_count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

// Protects all of the model's state. Recursive, as the runtime is written on top of the driver.
std::recursive_mutex& model_mutex();

// Throws the fault that is due for this function, if any.
void inject_fault(std::string_view pretty_function);

// Adds its lifetime to the thread's time in the stand-in, which the profiler leaves out of a
// launch's. Only the outermost one counts.
class OwnTime {
 public:
  OwnTime();
  ~OwnTime();
  OwnTime(const OwnTime&) = delete;
  OwnTime& operator=(const OwnTime&) = delete;
};

// Runs an entry point's body, which fails by throwing Failure.
template <typename Body>
CUresult call(Body body, std::source_location where = std::source_location::current()) {
  const OwnTime timer;
  const std::lock_guard lock(model_mutex());
  try {
    inject_fault(where.function_name());
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    return failure.code;
  }
}

// For one entry point that is built on another.
inline void must(CUresult result) { require(result == CUDA_SUCCESS, result); }

// Results may be asked for with a null pointer only where the header says that they are optional.
template <typename T>
T& out(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// Model state is never destroyed: other libraries' finalisers call us until the process ends.
template <typename T>
T& immortal() {
  static T& instance = *new T;
  return instance;
}

// An integer from the environment.
int setting(const char* name, int fallback);

}  // namespace dryrun
