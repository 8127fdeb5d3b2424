#include "launcher/lifetime.h"

#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

namespace kernlaunch {
namespace {

using Releases = std::vector<std::function<void()>>;

constexpr std::size_t kDueCount = 64;
constexpr std::size_t kDueBytes = std::size_t{64} << 20;

// The mutex protects the rest, and is never held across a driver call.
struct Dropped {
  std::mutex mutex;
  Releases idle;
  Releases queued;
  std::size_t queued_bytes = 0;
};

Dropped& dropped() {
  static auto& instance = *new Dropped;  // The driver may destroy graphs during exit.
  return instance;
}

void CUDA_CB graph_destroyed(void* owner) { delete static_cast<std::shared_ptr<Resource>*>(owner); }

void release_all(const Releases& releases) {
  if (releases.empty()) return;
  // Freeing is barred while another thread captures, unless this thread says that it knows better.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const bool relaxed = driver().ThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS;
  for (const auto& release : releases) release_quietly(release);
  if (relaxed) driver().ThreadExchangeStreamCaptureMode(&mode);
}

// A kernel may have been launched, or a buffer used, on any device.
void synchronize_active_devices() {
  for (int device = 0; device < device_count(); ++device) {
    if (!is_active(device)) continue;
    const ContextScope scope(primary_context(device));
    check(driver().CtxSynchronize(), "waiting for another device");
  }
}

}  // namespace

void release_quietly(const std::function<void()>& release) noexcept {
  try {
    release();
  } catch (const DriverError&) {  // NOLINT(bugprone-empty-catch)
  }
}

Resource::~Resource() {
  Dropped& all = dropped();
  const std::lock_guard lock(all.mutex);
  (was_queued() ? all.queued : all.idle).push_back(std::move(release_));
  if (was_queued()) all.queued_bytes += bytes_;
}

// The driver destroys a graph's user objects only after its last replay has finished.
void Resource::keep_in_graph(const Capture& capture) {
  if (last_capture_ == capture.id) return;
  auto owner = std::make_unique<std::shared_ptr<Resource>>(shared_from_this());
  CUuserObject object = nullptr;
  check(driver().UserObjectCreate(&object, owner.get(), graph_destroyed, 1,
                                  CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "tying it to the graph");
  std::ignore = owner.release();
  const CUresult result =
      driver().GraphRetainUserObject(capture.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) driver().UserObjectRelease(object, 1);
  check(result, "tying it to the graph");
  last_capture_ = capture.id;
}

void release_idle() noexcept {
  std::unique_lock lock(dropped().mutex);
  const Releases idle = std::exchange(dropped().idle, {});
  lock.unlock();
  release_all(idle);
}

void synchronize() {
  Dropped& all = dropped();
  std::unique_lock lock(all.mutex);
  // Taken first: what is dropped from now on may have been queued after the wait began.
  const Releases queued = std::exchange(all.queued, {});
  const std::size_t bytes = std::exchange(all.queued_bytes, 0);
  lock.unlock();
  try {
    check(driver().CtxSynchronize(), "waiting for the device");
    if (!queued.empty()) synchronize_active_devices();
  } catch (const DriverError&) {
    lock.lock();
    all.queued.insert(all.queued.end(), queued.begin(), queued.end());
    all.queued_bytes += bytes;
    throw;
  }
  release_all(queued);
  release_idle();
}

void release_if_due(CUstream stream) {
  std::unique_lock lock(dropped().mutex);
  const bool due = dropped().queued.size() >= kDueCount || dropped().queued_bytes >= kDueBytes;
  lock.unlock();
  if (due && !Capture::of(stream).graph) {
    synchronize();
  } else {
    release_idle();
  }
}

}  // namespace kernlaunch
