#include "launcher/capture.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace kernlaunch {
namespace {

// A capture that was under way on a stream that is not watched.
struct Seen {
  Capture capture;
  int device;
  std::weak_ptr<void> graph;
  std::thread::id framework_thread;  // whose current stream it was, if any
};

// The mutex protects the rest. It is held while watched streams are asked, so that none is
// destroyed meanwhile. The driver's callbacks never take it.
struct Streams {
  std::mutex mutex;
  std::unordered_map<CUstream, int> watched;  // each with its device
  std::vector<Seen> seen;

  template <typename Predicate>
  void forget_if(Predicate has_ended) {
    std::erase_if(seen, [&](const Seen& each) { return each.graph.expired() || has_ended(each); });
    Capture::last_seen_stream = seen.empty() ? nullptr : seen.back().capture.stream;
  }
};

Streams& streams() {
  static auto& instance = *new Streams;  // Finalisers drop things until the process ends.
  return instance;
}

void CUDA_CB graph_destroyed(void* owner) { delete static_cast<std::shared_ptr<void>*>(owner); }

CUstream current_framework_stream() {
  const auto get = framework_stream.load();
  return get ? get() : nullptr;
}

// The legacy stream answers with an error, which harms nothing, while a blocking one is captured.
bool shows_capture(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().StreamIsCapturing(stream, &status);
  return result == CUDA_SUCCESS ? status != CU_STREAM_CAPTURE_STATUS_NONE
                                : result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

bool this_thread_shows_capture() {
  const CUstream current = current_framework_stream();
  return (current && shows_capture(current)) || shows_capture(CU_STREAM_LEGACY) ||
         shows_capture(CU_STREAM_PER_THREAD);
}

void remember(const Capture& capture, const std::weak_ptr<void>& graph) {
  const bool is_frameworks = capture.stream == current_framework_stream();
  const int device = context_device();
  Streams& all = streams();
  const std::lock_guard lock(all.mutex);
  if (all.watched.contains(capture.stream)) return;
  all.forget_if([&](const Seen& each) { return each.capture.stream == capture.stream; });
  all.seen.push_back(
      {capture, device, graph, is_frameworks ? std::this_thread::get_id() : std::thread::id()});
  Capture::last_seen_stream = capture.stream;
}

}  // namespace

std::weak_ptr<void> Capture::keep(std::shared_ptr<void> owned) const {
  auto owner = std::make_unique<std::shared_ptr<void>>(
      std::make_shared<std::shared_ptr<void>>(std::move(owned)));
  std::weak_ptr<void> token = *owner;
  CUuserObject object = nullptr;
  check(driver().UserObjectCreate(&object, owner.get(), graph_destroyed, 1,
                                  CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "tying it to the graph");
  std::ignore = owner.release();
  const CUresult result =
      driver().GraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) driver().UserObjectRelease(object, 1);
  check(result, "tying it to the graph");
  remember(*this, token);
  return token;
}

void Capture::forget(CUstream stream) {
  const std::lock_guard lock(streams().mutex);
  streams().forget_if([&](const Seen& each) { return each.capture.stream == stream; });
}

void watch_stream(CUstream stream, int device) {
  const std::lock_guard lock(streams().mutex);
  streams().watched[stream] = device;
}

void unwatch_stream(CUstream stream) {
  const std::lock_guard lock(streams().mutex);
  streams().watched.erase(stream);
}

bool is_being_captured(int device) {
  if (device == context_device() && this_thread_shows_capture()) return true;
  const std::lock_guard lock(streams().mutex);
  return std::ranges::any_of(streams().watched, [&](const auto& entry) {
    return entry.second == device && shows_capture(entry.first);
  });
}

bool may_be_capturing() {
  if (this_thread_shows_capture()) return true;
  Streams& all = streams();
  const std::lock_guard lock(all.mutex);
  // This thread's current stream is no longer captured.
  all.forget_if(
      [](const Seen& each) { return each.framework_thread == std::this_thread::get_id(); });
  return !all.seen.empty() || std::ranges::any_of(all.watched, [](const auto& each) {
    return shows_capture(each.first);
  });
}

void forget_captures(int device) {
  const std::lock_guard lock(streams().mutex);
  streams().forget_if(
      [&](const Seen& each) { return each.device == device || each.device == kNoDevice; });
}

}  // namespace kernlaunch
