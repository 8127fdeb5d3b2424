// The profiler's recording side: it times calls, and hands each one to the process's ProfileFile.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "bindings/native/telemetry/counters.h"

namespace kernlaunch {

// Atomic because the driver is timed without the GIL, which touches only the thread's own tally.
inline std::atomic<bool> profiling_flag{false};
inline bool profiling() { return profiling_flag.load(std::memory_order_relaxed); }

// How a call came in. Stock's costs differ widely between these, so only like is compared with
// like.
enum class EntryPoint : std::uint8_t {
  Kernel,      // kernel[grid](...) or kernel.run(...)
  Compiled,    // compiled[grid](...)
  Launcher,    // compiled.run(...)
  Standalone,  // our own API, which stock does not have
};
inline constexpr std::array kEntryPointNames{"kernel", "compiled", "launcher", "standalone"};

// What a thread has counted of its current call. The thread keeps it, and not the call's stack,
// which a greenlet may reuse while Python runs.
struct CallTimes {
  bool open;
  bool cold;
  EntryPoint entry_point;
  Counters* kernel;
  std::uint64_t launches;
  std::uint64_t start;
  std::uint64_t callback_ticks;
  std::uint64_t driver_ticks;
  std::uint64_t stand_in_ticks;  // spent inside the dry-run driver
};

// One call of a kernel, from its outermost layer. The layers inside it add to it.
class Span {
 public:
  explicit Span(EntryPoint entry_point = EntryPoint::Kernel) {
    if (profiling()) [[unlikely]] {
      begin(entry_point);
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

  // Whether this thread is inside a span, to which a new one would only add.
  static bool is_open();
  // For stock Triton, whose launches do not pass through a Driver timer.
  static void count_launch(Counters& kernel);

 private:
  [[gnu::noinline]] void begin(EntryPoint entry_point);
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
  [[gnu::noinline]] static void end(const CallTimes& outer);

  std::optional<CallTimes> outer_;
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
    if (times_) [[unlikely]] {
      end();
    }
  }

 private:
  [[gnu::noinline]] void begin(Counters& kernel);
  [[gnu::noinline]] void end();

  CallTimes* times_ = nullptr;
};

inline nb::object call_back(nb::handle function, nb::handle argument) {
  const Span::Callback timer;
  return own(PyObject_CallOneArg(function.ptr(), argument.ptr()));
}

// Counts a fallback in the profile.
void profile_fallback(Counters& kernel, Fallback reason);

}  // namespace kernlaunch
