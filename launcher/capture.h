// Stream captures. A wait, a free or an unload ruins one, and the driver cannot be asked whether
// any is under way, only whether a given stream has one. So this keeps track of the streams to ask.
#pragma once

#include <atomic>
#include <memory>

#include "launcher/device.h"

namespace kernlaunch {

// The capture that a stream is part of, if `graph` is not null.
struct Capture {
  CUgraph graph = nullptr;
  cuuint64_t id = 0;
  CUstream stream = nullptr;

  // The null stream cannot be captured, and the other special ones need a context first.
  [[gnu::always_inline]] static Capture of(CUstream stream) {
    return stream ? ask(stream) : Capture{};
  }

  static Capture ask(CUstream stream) {
    Capture capture{.stream = stream};
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = driver().StreamGetCaptureInfo(stream, &status, &capture.id,
                                                          &capture.graph, nullptr, nullptr);
    if (result == CUDA_ERROR_INVALID_CONTEXT && is_special(stream)) return {};
    check(result, "asking whether the stream is captured");
    if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) return capture;
    if (stream == last_seen_stream.load(std::memory_order_relaxed)) [[unlikely]] {
      forget(stream);
    }
    return {};
  }

  // Keeps `owned` until the graph is destroyed and its last replay has finished, and returns a
  // token that expires then. `owned` may be destroyed on a thread of the driver's.
  std::weak_ptr<void> keep(std::shared_ptr<void> owned) const;

  // The stream of the newest capture that was given something to keep, until that is known to end.
  static inline std::atomic<CUstream> last_seen_stream{nullptr};

 private:
  static void forget(CUstream stream);
};

// Set once a framework such as torch is using CUDA. Returns the calling thread's current stream.
inline std::atomic<CUstream (*)()> framework_stream{nullptr};

// A watched stream is asked about captures, so it must stay valid until it is unwatched.
void watch_stream(CUstream stream, int device);
void unwatch_stream(CUstream stream);

// True if a stream of the device that can be asked is being captured.
bool is_being_captured(int device);

// True if that holds for any device, or if a capture was seen on a stream that cannot be asked
// again, since its owner may have destroyed it, and nothing has shown that the capture is over.
bool may_be_capturing();

// For after a wait for the whole device, which succeeds only where nothing is being captured.
void forget_captures(int device);

// Allows this thread the calls that are barred during a capture only because a graph would not
// replay them, such as allocating.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() : swapped_(swap()) {}
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() {
    if (swapped_) swap();
  }

 private:
  bool swap() { return driver().ThreadExchangeStreamCaptureMode(&other_) == CUDA_SUCCESS; }

  CUstreamCaptureMode other_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool swapped_;
};

}  // namespace kernlaunch
