// One process's profile. It lives in mapped files, so nothing is lost however the process ends, and
// they grow with use. The same build reads them back, so they have no version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "bindings/native/telemetry/counters.h"
#include "bindings/native/telemetry/profile.h"

namespace kernlaunch {

// No descriptor is kept, since the program may close those that it does not know.
class MappedFile {
 public:
  explicit MappedFile(std::string path) : path_(std::move(path)) {}
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // Creates or extends the file, and may move the mapping. On failure, errno says why.
  [[nodiscard]] bool grow(std::size_t size);

  std::size_t size() const { return size_; }

  template <typename T>
  T& at(std::size_t offset) {
    return *reinterpret_cast<T*>(static_cast<char*>(memory_) + offset);
  }

 private:
  std::string path_;
  void* memory_ = nullptr;
  std::size_t size_ = 0;
};

// Not thread-safe. It never throws or stops the program: what finds no room is left out, and the
// folder is marked as incomplete.
class ProfileFile {
 public:
  explicit ProfileFile(const std::string& folder);

  void add_call(const CallTimes& call, std::uint64_t ticks, std::uint32_t thread);
  void add_fallback(Counters& kernel, Fallback reason);

  // Gives the kernels as dicts, the latest calls as packed Events, and the number of all calls.
  static nb::tuple read(const std::string& path);

 private:
  struct Header;
  struct Kernel;
  struct Event;

  Kernel* record_of(Counters& kernel);
  void add_event(const Event& event);
  void mark_incomplete(int error);

  std::string folder_;
  std::string stem_;
  std::uint64_t number_;  // Slots in Counters are good for one file.
  MappedFile kernels_;    // a Header, and then each Kernel followed by its name
  MappedFile events_;     // a ring
  bool full_ = false;
};

}  // namespace kernlaunch
