#include "bindings/native/threads.h"

#ifdef Py_GIL_DISABLED

#include <utility>

namespace kernlaunch {
namespace {

std::atomic<Lane*> lanes{nullptr};  // It only grows, to the most threads that have run at once.

struct Lease {
  ~Lease() { std::exchange(Lane::held, nullptr)->taken.store(false, std::memory_order_release); }
};

Lane& free_or_new_lane() {
  for (Lane* lane = lanes.load(); lane; lane = lane->next) {
    if (!lane->taken.exchange(true, std::memory_order_acquire)) return *lane;
  }
  auto* lane = new Lane;
  lane->next = lanes.load();
  do {
    lane->number = lane->next ? lane->next->number + 1 : 0;
  } while (!lanes.compare_exchange_weak(lane->next, lane));
  return *lane;
}

}  // namespace

Lane& Lane::claim() {
  held = &free_or_new_lane();
  static thread_local const Lease lease;
  return *held;
}

}  // namespace kernlaunch

#endif
