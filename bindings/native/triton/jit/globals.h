// The globals that a kernel captured when it was compiled. Triton raises if one has changed.
#pragma once

#include <algorithm>
#include <vector>

#include "bindings/native/cpython/snapshot.h"
#include "bindings/native/triton/jit/dispatcher.h"

namespace kernlaunch {

class CapturedGlobals {
 public:
  // Reads JITFunction.used_global_vals, which the snapshot must already vouch for. False if it has
  // a form that we do not know. The caller keeps this object for as long as the snapshot.
  bool read(Snapshot& snapshot, nb::handle used);

  // True if each global is the same immutable object that read() found equal. No Python runs.
  bool are_identical() const { return std::ranges::all_of(entries_, &Entry::is_identical); }

  // Triton's own comparison, for those that are not the same.
  bool are_equal();

  void traverse(const Visitor& visit) const;

 private:
  struct Entry {
    nb::object key;
    nb::object scope;
    nb::object compiled_with;
    nb::object seen;  // null where identity proves nothing
    Py_ssize_t position = 0;

    // A module's dict changes all the time, so it is not watched. Its entries seldom move.
    bool is_identical() const {
      if constexpr (kFreeThreaded) return seen && lookup(scope, key.ptr()).is(seen);
      Py_ssize_t next = position;
      PyObject* name = nullptr;
      PyObject* value = nullptr;
      return PyDict_Next(scope.ptr(), &next, &name, &value) && name == key.ptr() &&
             value == seen.ptr();
    }

    void locate();
  };

  std::vector<Entry> entries_;
  std::vector<nb::object> kept_;  // whatever the snapshot was shown
};

}  // namespace kernlaunch
