// The globals that a kernel captured when it was compiled. Triton raises if one has changed.
#pragma once

#include <vector>

#include "bindings/native/dispatch/dispatcher.h"
#include "bindings/native/snapshot.h"

namespace kernlaunch {

class CapturedGlobals {
 public:
  // Reads JITFunction.used_global_vals, which the snapshot must already vouch for. False if it has
  // a form that we do not know. The caller keeps this object for as long as the snapshot.
  bool read(Snapshot& snapshot, nb::handle used);

  // True if each global is the same immutable object that read() found equal. No Python runs.
  bool are_the_same() const {
    for (const Entry& entry : entries_) {
      // A module's dict changes all the time, so it is not watched. Its entries seldom move.
      Py_ssize_t position = entry.position;
      PyObject* name = nullptr;
      PyObject* value = nullptr;
      if (!PyDict_Next(entry.scope.ptr(), &position, &name, &value) || name != entry.key.ptr() ||
          value != entry.seen.ptr()) {
        return false;
      }
    }
    return true;
  }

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
  };

  static void locate(Entry& entry);

  std::vector<Entry> entries_;
  std::vector<nb::object> kept_;  // whatever the snapshot was shown
};

}  // namespace kernlaunch
