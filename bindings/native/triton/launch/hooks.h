// Launch hooks. "No hook" is an empty chain, which may be filled in place at any time.
#pragma once

#include "bindings/native/cpython/snapshot.h"

namespace kernlaunch {

// True if calling `hook` would do nothing, for as long as `snapshot` holds.
bool watch_idle_hook(Snapshot& snapshot, nb::handle hook);

// hook(metadata), with no Python between us and the members of a chain.
void call_hook(nb::handle hook, nb::handle metadata);

// Remembers the last hook that was idle.
class IdleHook {
 public:
  bool is_idle(PyObject* hook) {
    return hook == Py_None || (hook == hook_.ptr() && snapshot_.holds()) || look_again(hook);
  }

 private:
  bool look_again(PyObject* hook);

  nb::object hook_;
  Snapshot snapshot_;
};

}  // namespace kernlaunch
