#include "bindings/native/cpython/threads.h"

#ifdef Py_GIL_DISABLED

#include <utility>

namespace kernlaunch {
namespace {

std::atomic<ThreadCaches*> all_caches{
    nullptr};  // It only grows, to the most threads that have run at once.

struct Lease {
  ~Lease() {
    std::exchange(ThreadCaches::held, nullptr)->taken.store(false, std::memory_order_release);
  }
};

ThreadCaches& free_or_new_caches() {
  for (ThreadCaches* caches = all_caches.load(); caches; caches = caches->next) {
    if (!caches->taken.exchange(true, std::memory_order_acquire)) return *caches;
  }
  auto* caches = new ThreadCaches;
  caches->next = all_caches.load();
  do {
    caches->number = caches->next ? caches->next->number + 1 : 0;
  } while (!all_caches.compare_exchange_weak(caches->next, caches));
  return *caches;
}

}  // namespace

ThreadCaches& ThreadCaches::claim() {
  held = &free_or_new_caches();
  static thread_local const Lease lease;
  return *held;
}

}  // namespace kernlaunch

#endif
