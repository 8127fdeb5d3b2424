#include "bindings/native/profile.h"

#include <fcntl.h>
#include <nanobind/stl/string.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <utility>

#include "bindings/native/profile_file.h"
#include "signature/text.h"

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

struct Thread {
  Tally tally{};
  std::uint32_t id = 0;
};
thread_local Thread thread;

Mutex file_mutex;  // for the next three, and what the file holds
std::string& folder = *new std::string;
ProfileFile* file = nullptr;
std::uint64_t file_number = 0;  // Slots in Counters are good for one file.

void close_file() {
  if (file) munmap(file, sizeof *file);
  file = nullptr;
  ++file_number;
}

bool open_file() {
  std::string path = concat(folder, '/', getpid(), "-XXXXXX.bin");
  const int descriptor = mkostemps(path.data(), 4, O_CLOEXEC);
  // Reserved now, as a full disk would otherwise be a signal in the middle of a launch.
  const bool ready = descriptor >= 0 && (errno = posix_fallocate(descriptor, 0, sizeof *file)) == 0;
  void* memory =
      ready ? mmap(nullptr, sizeof *file, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
            : MAP_FAILED;
  if (memory == MAP_FAILED) {
    // A missing folder means that the profile has ended, and this child has outlived it.
    if (errno != ENOENT) std::perror("kernlaunch cannot record a profile");
    unlink(path.c_str());
    profiling_flag = false;
  } else {
    file = static_cast<ProfileFile*>(memory);
  }
  if (descriptor >= 0) close(descriptor);
  return profiling();
}

ProfileFile::Kernel* record_of(Counters& kernel) {
  if (!profiling() || (!file && !open_file())) return nullptr;
  if (kernel.profile_file != file_number) {
    const std::size_t last = ProfileFile::kKernels - 1;
    kernel.profile_file = file_number;
    kernel.profile_slot = std::min<std::size_t>(file->kernel_count, last);
    auto& name = file->kernels[kernel.profile_slot].name;
    std::snprintf(name.data(), name.size(), "%s",
                  kernel.profile_slot == last ? "(others)" : kernel.name);
    file->kernel_count = kernel.profile_slot + 1;
  }
  return &file->kernels[kernel.profile_slot];
}

void set_folder(const std::string& path) {
  const std::lock_guard lock(file_mutex);
  close_file();
  folder = path;
  profiling_flag = !path.empty();
}

nb::object describe(const ProfileFile::Kernel& kernel) {
  nb::list buckets;
  for (std::size_t i = 0; i < kernel.histogram.size(); ++i) {
    if (!kernel.histogram[i]) continue;
    buckets.append(nb::make_tuple(ProfileFile::floor_of(i), ProfileFile::floor_of(i + 1),
                                  kernel.histogram[i]));
  }
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(
      nb::arg("name") = nb::bytes(kernel.name.data()), nb::arg("launches") = kernel.launches,
      nb::arg("total") = kernel.total, nb::arg("callbacks") = kernel.callbacks,
      nb::arg("driver") = kernel.driver, nb::arg("cold_calls") = kernel.cold_calls,
      nb::arg("cold_total") = kernel.cold_total, nb::arg("fallbacks") = by_reason(kernel.fallbacks),
      nb::arg("buckets") = buckets);
}

nb::tuple read_file(const std::string& path) {
  const auto contents = std::make_unique<ProfileFile>();
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(contents.get()), sizeof *contents);
  nb::list kernels;
  nb::list events;
  for (std::size_t i = 0; i < contents->kernel_count; ++i)
    kernels.append(describe(contents->kernels.at(i)));
  const std::uint64_t count = contents->event_count;
  for (std::uint64_t i = count - std::min<std::uint64_t>(count, ProfileFile::kEvents); i < count;
       ++i) {
    const ProfileFile::Event& event = contents->events[i % ProfileFile::kEvents];
    if (event.kernel >= contents->kernel_count) continue;  // Its process is still writing.
    events.append(nb::make_tuple(event.kernel, event.thread, event.start, event.total,
                                 event.callbacks, event.driver, event.cold != 0));
  }
  return nb::make_tuple(kernels, events, count);
}

}  // namespace

void Span::begin() {
  Tally& tally = thread.tally;
  if (tally.open) return;
  open_ = true;
  tally = {};
  tally.open = true;
  tally.start = ticks();
}

void Span::end() {
  Thread& self = thread;
  Tally& tally = self.tally;
  const std::uint64_t total = std::max(ticks(), tally.start) - tally.start;
  if (!std::exchange(tally.open, false) || !tally.kernel) return;
  const std::lock_guard lock(file_mutex);
  ProfileFile::Kernel* record = record_of(*tally.kernel);
  if (!record) return;
  if (tally.cold) {
    ++record->cold_calls;
    record->cold_total += total;
  } else {
    record->launches += tally.launches;
    record->total += total;
    record->callbacks += tally.callback_ticks;
    record->driver += tally.driver_ticks;
    ++record->histogram[ProfileFile::bucket_of(total)];
  }
  if (!self.id) self.id = PyThread_get_thread_native_id();
  const auto narrow = [](std::uint64_t value) -> std::uint32_t {
    return std::min<std::uint64_t>(value, ~0U);
  };
  file->events[file->event_count % ProfileFile::kEvents] = {
      tally.start,
      total,
      narrow(tally.callback_ticks),
      narrow(tally.driver_ticks),
      self.id,
      static_cast<std::uint16_t>(tally.kernel->profile_slot),
      tally.cold};
  ++file->event_count;
}

void Span::mark_cold(Counters* kernel) {
  if (!profiling()) return;
  Tally& tally = thread.tally;
  tally.cold = true;
  if (!tally.kernel) tally.kernel = kernel;
}

nb::object Span::time_call(const std::string& kernel, nb::handle function, const nb::args& args,
                           const nb::kwargs& keywords) {
  Counters& counters = counters_for(kernel);
  const Span span;
  if (span.open_) {
    thread.tally.kernel = &counters;
    thread.tally.launches = 1;
  }
  return own(PyObject_Call(function.ptr(), args.ptr(), keywords.ptr()));
}

void Span::Callback::begin() {
  outer_.emplace(std::exchange(thread.tally, {})).callback_ticks -= ticks();
}

void Span::Callback::end(const Tally& outer) {
  Tally& tally = thread.tally = outer;
  tally.callback_ticks += ticks();
}

void Span::Driver::begin(Counters& kernel) {
  tally_ = &thread.tally;
  if (!tally_->kernel) tally_->kernel = &kernel;
  ++tally_->launches;
  tally_->driver_ticks -= ticks();
}

void Span::Driver::end() { tally_->driver_ticks += ticks(); }

void profile_fallback(Counters& kernel, Fallback reason) {
  if (!profiling()) return;
  if (reason <= Fallback::Warmup) Span::mark_cold(&kernel);
  const std::lock_guard lock(file_mutex);
  if (ProfileFile::Kernel* record = record_of(kernel))
    ++record->fallbacks.at(static_cast<std::size_t>(reason));
}

void bind_profile(nb::module_& module) {
  const char* inherited = std::getenv("KERNLAUNCH_PROFILE");
  set_folder(inherited ? inherited : "");
  pthread_atfork(nullptr, nullptr, [] { close_file(), thread.id = 0; });
  module.def("set_profile_folder", set_folder);
  module.def("read_profile", read_file);
  module.def("profile_ticks", ticks);
  module.def("mark_cold", [] { Span::mark_cold(); });
  module.def("time_call", Span::time_call);
}

}  // namespace kernlaunch
