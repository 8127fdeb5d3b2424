// How long code and memory stay valid: until their owners, their graphs and their launches are
// gone.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "launcher/device.h"

namespace kernlaunch {

// The capture that a stream is part of, if `graph` is not null.
struct Capture {
  CUgraph graph = nullptr;
  cuuint64_t id = 0;

  // The null stream cannot be captured, and the other special ones need a context first.
  static Capture of(CUstream stream) {
    if (!stream) return {};
    Capture capture;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = driver().StreamGetCaptureInfo(stream, &status, &capture.id,
                                                          &capture.graph, nullptr, nullptr);
    if (result == CUDA_ERROR_INVALID_CONTEXT && is_special(stream)) return {};
    check(result, "asking whether the stream is captured");
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? capture : Capture{};
  }
};

// A module or an allocation. Destroying one makes no driver call, since that can happen anywhere:
// during a capture, or on a thread of the driver's. The functions below do the releasing.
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

// Nobody is left to tell about an error in a release, so it is dropped.
void release_quietly(const std::function<void()>& release) noexcept;

// Releases the dropped resources that no queued work can need. Waits for nothing, never throws.
void release_idle() noexcept;

// Waits for the current context's work, and releases every dropped resource.
void synchronize();

// As release_idle(), but synchronizes once 64 resources or 64 MB are waiting for that. It does not
// while `stream` is being captured.
void release_if_due(CUstream stream);

}  // namespace kernlaunch
