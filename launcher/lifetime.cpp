#include "launcher/lifetime.h"

#include <mutex>
#include <stdexcept>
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
  std::size_t idle_bytes = 0;
  std::size_t queued_bytes = 0;
};

Dropped& dropped() {
  static auto& instance = *new Dropped;  // The driver may destroy graphs during exit.
  return instance;
}

void release_all(const Releases& releases) {
  if (releases.empty()) return;
  const RelaxedCaptureMode relaxed;  // Another thread may capture a stream that we do not know.
  for (const auto& release : releases) {
    try {
      release();
    } catch (const DriverError&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
    }
  }
}

// A kernel may have been launched, or a buffer used, on any device.
void synchronize_active_devices() {
  for (int device = 0; device < device_count(); ++device) {
    if (!is_active(device)) continue;
    const ContextScope scope(primary_context(device));
    wait_for_context();
  }
}

}  // namespace

Resource::~Resource() {
  Dropped& all = dropped();
  const std::lock_guard lock(all.mutex);
  (was_queued() ? all.queued : all.idle).push_back(std::move(release_));
  (was_queued() ? all.queued_bytes : all.idle_bytes) += bytes_;
}

void Resource::keep_in_graph(const Capture& capture) {
  if (last_capture_ == capture.id) return;
  capture.keep(shared_from_this());
  last_capture_ = capture.id;
}

bool has_idle() noexcept {
  const std::lock_guard lock(dropped().mutex);
  return !dropped().idle.empty();
}

void release_idle() noexcept {
  if (!has_idle() || may_be_capturing()) return;
  std::unique_lock lock(dropped().mutex);
  const Releases idle = std::exchange(dropped().idle, {});
  dropped().idle_bytes = 0;
  lock.unlock();
  release_all(idle);
}

void wait_for_context() {
  const int device = required_device();
  if (is_being_captured(device)) {
    throw std::invalid_argument("the device cannot be waited for during a capture");
  }
  const RelaxedCaptureMode relaxed;  // A capture on another device is none of our business.
  check(driver().CtxSynchronize(), "waiting for the device");
  forget_captures(device);
}

void synchronize() {
  Dropped& all = dropped();
  std::unique_lock lock(all.mutex);
  // Taken first: what is dropped from now on may have been queued after the wait began.
  const Releases queued = std::exchange(all.queued, {});
  const std::size_t bytes = std::exchange(all.queued_bytes, 0);
  lock.unlock();
  const auto put_back = [&] {
    const std::lock_guard again(all.mutex);
    all.queued.insert(all.queued.end(), queued.begin(), queued.end());
    all.queued_bytes += bytes;
  };
  try {
    wait_for_context();
    if (!queued.empty()) {
      if (may_be_capturing()) return put_back();
      synchronize_active_devices();
    }
  } catch (const std::exception&) {
    put_back();
    throw;
  }
  release_all(queued);
  release_idle();
}

bool many_are_dropped() {
  Dropped& all = dropped();
  const std::lock_guard lock(all.mutex);
  return all.idle.size() + all.queued.size() >= kDueCount ||
         all.idle_bytes + all.queued_bytes >= kDueBytes;
}

void release_if_due() {
  std::unique_lock lock(dropped().mutex);
  const bool due = dropped().queued.size() >= kDueCount || dropped().queued_bytes >= kDueBytes;
  lock.unlock();
  if (due && !may_be_capturing()) {
    synchronize();
  } else {
    release_idle();
  }
}

}  // namespace kernlaunch
