// The profiler's recording side. Each process writes to a mapped file of a fixed size, so memory is
// bounded and nothing is lost however the process ends.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "bindings/native/counters.h"

namespace kernlaunch {

// Atomic because the driver is timed without the GIL, which touches only the thread's own tally.
inline std::atomic<bool> profiling_flag{false};
inline bool profiling() { return profiling_flag.load(std::memory_order_relaxed); }

// What a thread has counted of its current call. The thread keeps it, and not the call's stack,
// which a greenlet may reuse while Python runs.
struct Tally {
  bool open;
  bool cold;
  Counters* kernel;
  std::uint64_t launches;
  std::uint64_t start;
  std::uint64_t callback_ticks;
  std::uint64_t driver_ticks;
};

// One call of a kernel, from its outermost layer. The layers inside it add to it.
class Span {
 public:
  Span() {
    if (profiling()) [[unlikely]] {
      begin();
    }
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (open_) [[unlikely]] {
      end();
    }
  }

  // The call compiles, loads or tunes. `kernel` names it, in case nothing is launched.
  static void mark_cold(Counters* kernel = nullptr);

  // Times a user's callback. A kernel that it calls gets a span of its own.
  class Callback;
  // Times the driver's launch call.
  class Driver;

  // Calls `function` in a span that is charged to `kernel`. For timing stock Triton.
  static nb::object time_call(const std::string& kernel, nb::handle function, const nb::args& args,
                              const nb::kwargs& keywords);

 private:
  [[gnu::noinline]] void begin();
  [[gnu::noinline]] static void end();

  bool open_ = false;
};

class Span::Callback {
 public:
  Callback() {
    if (profiling()) [[unlikely]] {
      begin();
    }
  }
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback() {
    if (outer_) [[unlikely]] {
      end(*outer_);
    }
  }

 private:
  [[gnu::noinline]] void begin();
  [[gnu::noinline]] static void end(const Tally& outer);

  std::optional<Tally> outer_;
};

class Span::Driver {
 public:
  explicit Driver(Counters& kernel) {
    if (profiling()) [[unlikely]] {
      begin(kernel);
    }
  }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() {
    if (tally_) [[unlikely]] {
      end();
    }
  }

 private:
  [[gnu::noinline]] void begin(Counters& kernel);
  [[gnu::noinline]] void end();

  Tally* tally_ = nullptr;
};

inline nb::object call_back(nb::handle function, nb::handle argument) {
  const Span::Callback timer;
  return own(PyObject_CallOneArg(function.ptr(), argument.ptr()));
}

// Counts a fallback in the profile.
void profile_fallback(Counters& kernel, Fallback reason);

void bind_profile(nb::module_& module);

}  // namespace kernlaunch
