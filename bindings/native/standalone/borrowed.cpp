#include "bindings/native/standalone/borrowed.h"

#include <deque>
#include <list>
#include <map>

#include "launcher/memory.h"

namespace kernlaunch {
namespace {

struct Queued {
  Event done;
  Borrowed arrays;
};

struct Captured {
  std::weak_ptr<void> graph;
  Borrowed arrays;
};

// The mutex protects the rest. No array is dropped under it, since that runs Python.
struct Kept {
  Mutex mutex;
  std::map<std::pair<CUcontext, CUstream>, std::deque<Queued>> queued;  // oldest first
  std::list<Captured> captured;
  std::atomic<bool> graph_has_gone{false};
};

Kept& kept() {
  static auto& instance = *new Kept;  // Python is gone before statics are destroyed.
  return instance;
}

}  // namespace

void keep_until_done(Borrowed arrays, CUstream stream, const Capture& capture) {
  Kept& all = kept();
  if (capture.graph) {
    const auto tell = [](void*) { has_borrowed = kept().graph_has_gone = true; };
    const std::weak_ptr<void> graph = capture.keep({nullptr, tell});
    const std::lock_guard lock(all.mutex);
    all.captured.push_back({graph, std::move(arrays)});
    return;
  }
  Event done = [&] {
    const WithoutGil unlocked;
    return Event(stream);
  }();
  const std::pair key(is_special(stream) ? current_context() : nullptr, stream);
  const std::lock_guard lock(all.mutex);
  all.queued[key].push_back({std::move(done), std::move(arrays)});
  has_borrowed = true;
}

void return_finished() {
  Kept& all = kept();
  std::vector<Borrowed> finished;  // Declared before the lock, and so dropped after it.
  const std::lock_guard lock(all.mutex);
  has_borrowed = false;
  for (auto& [stream, launches] : all.queued) {
    for (; !launches.empty() && launches.front().done.has_passed(); launches.pop_front()) {
      finished.push_back(std::move(launches.front().arrays));
    }
  }
  std::erase_if(all.queued, [](const auto& entry) { return entry.second.empty(); });
  if (!all.queued.empty()) has_borrowed = true;
  if (!all.graph_has_gone.exchange(false)) return;
  all.captured.remove_if([&](Captured& each) {
    if (!each.graph.expired()) return false;
    finished.push_back(std::move(each.arrays));
    return true;
  });
}

}  // namespace kernlaunch
