#include "bindings/native/profile.h"

#include <dlfcn.h>
#include <nanobind/stl/string.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "bindings/native/profile_file.h"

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
  Tally tally{};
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
  Tally& tally = thread.tally;
  if (tally.open) return;
  open_ = true;
  tally = {};
  tally.open = true;
  tally.entry_point = entry_point;
  tally.stand_in_ticks -= stand_in_ticks();
  tally.start = ticks();
}

void Span::end() {
  Thread& self = thread;
  Tally& tally = self.tally;
  std::uint64_t total = std::max(ticks(), tally.start) - tally.start;
  if (!std::exchange(tally.open, false) || !tally.kernel) return;
  if (read_stand_in_ticks) {
    // What the Driver timer still holds is the way into the stand-in, and out of it.
    tally.stand_in_ticks += stand_in_ticks() + std::exchange(tally.driver_ticks, 0);
    total -= std::min(total, tally.stand_in_ticks);
  }
  if (!self.id) self.id = PyThread_get_thread_native_id();
  const std::lock_guard lock(file_mutex);
  if (profiling()) open_file().add_call(tally, total, self.id);
}

void Span::mark_cold(Counters* kernel) {
  if (!profiling()) return;
  Tally& tally = thread.tally;
  tally.cold = true;
  if (!tally.kernel) tally.kernel = kernel;
}

bool Span::is_open() { return thread.tally.open; }

void Span::count_launch(Counters& kernel) {
  Tally& tally = thread.tally;
  if (!tally.kernel) tally.kernel = &kernel;
  ++tally.launches;
}

void Span::Callback::begin() {
  outer_.emplace(std::exchange(thread.tally, {})).callback_ticks -= program_ticks();
}

void Span::Callback::end(const Tally& outer) {
  Tally& tally = thread.tally = outer;
  tally.callback_ticks += program_ticks();
}

void Span::Driver::begin(Counters& kernel) {
  count_launch(kernel);
  tally_ = &thread.tally;
  tally_->driver_ticks -= program_ticks();
}

void Span::Driver::end() { tally_->driver_ticks += program_ticks(); }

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
  bind_stock_timer(module);
}

}  // namespace kernlaunch
