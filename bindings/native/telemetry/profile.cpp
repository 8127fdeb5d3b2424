#include "bindings/native/telemetry/profile.h"

#include <dlfcn.h>
#include <nanobind/stl/string.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "bindings/native/telemetry/profile_file.h"

namespace kernlaunch {
namespace {

// Reading the system's clock four times would take most of what profiling may cost.
std::uint64_t ticks() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return std::chrono::steady_clock::now().time_since_epoch().count();
#endif
}

// The dry-run driver spends several times a launch's cost on checking it, which says nothing of a
// real driver. It counts each thread's ticks inside it, and we leave them out.
unsigned long long (*read_stand_in_ticks)() = nullptr;

std::uint64_t stand_in_ticks() { return read_stand_in_ticks ? read_stand_in_ticks() : 0; }

// A clock that stops while the thread is in the dry-run driver.
std::uint64_t program_ticks() { return ticks() - stand_in_ticks(); }

struct Thread {
  CallTimes times{};
  std::uint32_t id = 0;
};
thread_local Thread thread;

Mutex file_mutex;  // for the next two
std::string& folder = *new std::string;
ProfileFile* file = nullptr;

void close_file() { delete std::exchange(file, nullptr); }

// Made at first use, so that a process that launches nothing takes no space.
ProfileFile& open_file() {
  if (!file) file = new ProfileFile(folder);
  return *file;
}

// In bytes, since a path need not be UTF-8.
std::string encoded(nb::handle path) {
  return PyBytes_AS_STRING(own(PyUnicode_EncodeFSDefault(path.ptr())).ptr());
}

void set_folder(const std::string& path) {
  const std::lock_guard lock(file_mutex);
  close_file();
  folder = path;
  profiling_flag = !path.empty();
}

}  // namespace

void Span::begin(EntryPoint entry_point) {
  CallTimes& times = thread.times;
  if (times.open) return;
  open_ = true;
  times = {};
  times.open = true;
  times.entry_point = entry_point;
  times.stand_in_ticks -= stand_in_ticks();
  times.start = ticks();
}

void Span::end() {
  Thread& self = thread;
  CallTimes& times = self.times;
  std::uint64_t total = std::max(ticks(), times.start) - times.start;
  if (!std::exchange(times.open, false) || !times.kernel) return;
  if (read_stand_in_ticks) {
    // What the Driver timer still holds is the way into the stand-in, and out of it.
    times.stand_in_ticks += stand_in_ticks() + std::exchange(times.driver_ticks, 0);
    total -= std::min(total, times.stand_in_ticks);
  }
  if (!self.id) self.id = PyThread_get_thread_native_id();
  const std::lock_guard lock(file_mutex);
  if (profiling()) open_file().add_call(times, total, self.id);
}

void Span::mark_cold(Counters* kernel) {
  if (!profiling()) return;
  CallTimes& times = thread.times;
  times.cold = true;
  if (!times.kernel) times.kernel = kernel;
}

bool Span::is_open() { return thread.times.open; }

void Span::count_launch(Counters& kernel) {
  CallTimes& times = thread.times;
  if (!times.kernel) times.kernel = &kernel;
  ++times.launches;
}

void Span::Callback::begin() {
  outer_.emplace(std::exchange(thread.times, {})).callback_ticks -= program_ticks();
}

void Span::Callback::end(const CallTimes& outer) {
  CallTimes& times = thread.times = outer;
  times.callback_ticks += program_ticks();
}

void Span::Driver::begin(Counters& kernel) {
  count_launch(kernel);
  times_ = &thread.times;
  times_->driver_ticks -= program_ticks();
}

void Span::Driver::end() { times_->driver_ticks += program_ticks(); }

void profile_fallback(Counters& kernel, Fallback reason) {
  if (!profiling()) return;
  if (reason <= Fallback::Warmup) Span::mark_cold(&kernel);
  const std::lock_guard lock(file_mutex);
  if (profiling()) open_file().add_fallback(kernel, reason);
}

void bind_profile(nb::module_& module) {
  read_stand_in_ticks = reinterpret_cast<decltype(read_stand_in_ticks)>(
      dlsym(RTLD_DEFAULT, "kernlaunchDryRunOwnTicks"));
  const char* inherited = std::getenv("KERNLAUNCH_PROFILE");
  set_folder(inherited ? inherited : "");
  pthread_atfork(nullptr, nullptr, [] {
    close_file();
    thread.id = 0;
  });
  module.def("set_profile_folder", [](nb::handle path) { set_folder(encoded(path)); });
  module.def("read_profile", [](nb::handle path) { return ProfileFile::read(encoded(path)); });
  module.def("profile_ticks", ticks);
  module.def("mark_cold", [] { Span::mark_cold(); });
}

}  // namespace kernlaunch
