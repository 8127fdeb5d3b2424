// What was worked out for each shape of call.
#pragma once

#include <vector>

#include "bindings/native/cpython/call.h"
#include "bindings/native/cpython/shared.h"

namespace kernlaunch {

// A shape is the number of positional arguments, and the keywords in order. Plans are shared, since
// Python code that runs during a call may push the call's own plan out of the cache.
template <typename Plan>
class ShapeCache {
 public:
  Shared<Plan> find(const Call& call) {
    for (const Entry& entry : entries_) {
      if (entry.keywords.ptr() == call.keywords && entry.positional == call.positional) {
        return entry.plan;
      }
    }
    return find_by_names(call);
  }

  Shared<Plan> add(const Call& call, Shared<Plan> plan) {
    Entry entry{call.positional, nb::borrow(call.keywords), plan};
    if (entries_.size() < kLimit) {
      entries_.push_back(std::move(entry));
    } else {
      std::swap(entry, entries_[replaced_++ % kLimit]);
    }
    return plan;
  }

  void clear() { const std::vector<Entry> dropped = std::move(entries_); }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Entry& entry : entries_) visit(*entry.plan);
  }

 private:
  static constexpr std::size_t kLimit = 32;

  struct Entry {
    std::size_t positional;
    nb::object keywords;
    Shared<Plan> plan;
  };

  // A call with **kwargs has a new tuple each time, and may even have new strings in it.
  Shared<Plan> find_by_names(const Call& call) {
    const Objects given = call.names();
    for (const bool by_text : {false, true}) {
      for (const Entry& entry : entries_) {
        const Objects known = Call{nullptr, 0, entry.keywords.ptr()}.names();
        if (entry.positional != call.positional) continue;
        if (by_text ? std::ranges::equal(known, given, same_text) : same_objects(known, given)) {
          return entry.plan;
        }
      }
    }
    return {};
  }

  static bool same_text(PyObject* a, PyObject* b) { return index_of({&a, 1}, b) == 0; }

  std::vector<Entry> entries_;
  std::size_t replaced_ = 0;
};

}  // namespace kernlaunch
