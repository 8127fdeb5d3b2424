// A call in CPython's vectorcall form, and a cache of what was worked out for each shape of call.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "bindings/native/errors.h"
#include "bindings/native/object_buffer.h"

namespace kernlaunch {

// A shared_ptr that one thread uses at a time. Atomic counts would show in the time of a launch.
template <typename T>
using Shared = std::__shared_ptr<T, __gnu_cxx::_S_single>;

template <typename T, typename... Args>
Shared<T> share(Args&&... args) {
  return std::__make_shared<T, __gnu_cxx::_S_single>(std::forward<Args>(args)...);
}

struct Call {
  PyObject* const* args;  // the positional arguments, then the keywords' values
  std::size_t positional;
  PyObject* keywords;  // a tuple of names, or null

  Objects names() const { return keywords ? items_of(keywords) : Objects(); }
  Objects values() const { return {args, positional + names().size()}; }

  nb::tuple positional_tuple() const;
  nb::dict keyword_dict() const;

  // function(self, ...) and self.method(...), with these arguments.
  nb::object on_function(nb::handle function, PyObject* self) const;
  nb::object on_method(PyObject* self, PyObject* method) const;
};

// Our frames are large, and wrappers call each other with no Python frame between them. So
// CPython's own limit on recursion would come too late to save the stack.
class Nesting {
 public:
  Nesting() {
    if (depth_ >= kLimit) refuse(PyExc_RecursionError, "Triton kernel calls are nested too deeply");
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  static constexpr int kLimit = 200;
  static inline thread_local int depth_ = 0;
};

// Where `name` is among `names`, or -1.
std::ptrdiff_t index_of(Objects names, PyObject* name);

// Arrays of pointers this short are compared faster in line than by memcmp.
inline bool same_objects(Objects a, Objects b) {
  if (a.size() != b.size()) return false;
  std::uintptr_t difference = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    difference |= reinterpret_cast<std::uintptr_t>(a[i]) ^ reinterpret_cast<std::uintptr_t>(b[i]);
  }
  return difference == 0;
}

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
    return nullptr;
  }

  static bool same_text(PyObject* a, PyObject* b) { return index_of({&a, 1}, b) == 0; }

  std::vector<Entry> entries_;
  std::size_t replaced_ = 0;
};

// The names in `first`, followed by those of `more` that it lacks.
nb::tuple merge_names(Objects first, Objects more);

}  // namespace kernlaunch
