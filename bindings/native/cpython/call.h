// A call in CPython's vectorcall form.
#pragma once

#include <algorithm>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/object_buffer.h"

namespace kernlaunch {

struct Call {
  PyObject* const* args;  // the positional arguments, then the keywords' values
  std::size_t positional;
  PyObject* keywords;  // a tuple of names, or null

  Objects names() const { return keywords ? items_of(keywords) : Objects(); }
  Objects values() const { return {args, positional + names().size()}; }

  nb::tuple positional_tuple() const;
  nb::dict keyword_dict() const;

  // function(*leading, ...) and self.method(...), with these arguments.
  nb::object on(nb::handle function, std::initializer_list<nb::handle> leading) const {
    return with_leading(PyObject_Vectorcall, function.ptr(), leading);
  }
  nb::object on_method(PyObject* self, PyObject* method) const {
    return with_leading(PyObject_VectorcallMethod, method, {self});
  }
  nb::object with_leading(vectorcallfunc invoke, PyObject* callee,
                          std::initializer_list<nb::handle> leading) const;
};

// Our frames are large, and wrappers call each other with no Python frame between them. So
// CPython's own limit on recursion would come too late to save the stack.
class Nesting {
 public:
  Nesting() {
    if (depth_ >= kAlwaysFits) require_stack();
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  // The depth also counts calls that are paused in other greenlets, so it cannot decide alone.
  [[gnu::cold, gnu::noinline]] static void require_stack();

  static constexpr int kAlwaysFits = 16;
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

// The names in `first`, followed by those of `more` that it lacks.
nb::tuple merge_names(Objects first, Objects more);

}  // namespace kernlaunch
