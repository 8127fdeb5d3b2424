// How long code and memory stay valid: until their owners, their graphs and their launches are
// gone.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "launcher/capture.h"

namespace kernlaunch {

// A module, an allocation or a stream. Destroying one makes no driver call, since that can happen
// anywhere: during a capture, or on a thread of the driver's. The functions below do the releasing.
class Resource : public std::enable_shared_from_this<Resource> {
 public:
  explicit Resource(std::function<void()> release, std::size_t bytes = 0)
      : release_(std::move(release)), bytes_(bytes) {}
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  ~Resource();

  // Call before queueing work that needs the resource.
  void use(const Capture& capture) {
    if (capture.graph) [[unlikely]] {
      keep_in_graph(capture);
    } else if (!was_queued()) {
      queued_.store(true, std::memory_order_relaxed);
    }
  }

  bool was_queued() const { return queued_.load(std::memory_order_relaxed); }

 private:
  void keep_in_graph(const Capture& capture);

  std::function<void()> release_;
  std::size_t bytes_;
  std::atomic<bool> queued_{false};
  std::atomic<cuuint64_t> last_capture_{~cuuint64_t{0}};
};

bool has_idle() noexcept;

// Releases the dropped resources that no queued work can need, unless a capture may be under way.
// The driver may block meanwhile.
void release_idle() noexcept;

// Waits for the current context's work. Throws std::invalid_argument during a capture on its
// device.
void wait_for_context();

// The same, and then releases every dropped resource, unless a capture may be under way elsewhere.
void synchronize();

// Whether 64 resources or 64 MB have been dropped and not released.
bool many_are_dropped();

// As release_idle(), but synchronizes once 64 resources or 64 MB are waiting for that.
void release_if_due();

}  // namespace kernlaunch
