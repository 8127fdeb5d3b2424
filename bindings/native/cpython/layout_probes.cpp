// Lets Python try each of CPython's layouts that we read in place: see _triton/assumptions.py.
#include "bindings/native/cpython/snapshot.h"

namespace kernlaunch {
namespace {

// True if a snapshot of a dict, an empty list or any other object fails once `change` has run.
bool notices_change(nb::handle object, nb::handle change) {
  start_watching_dicts();
  Snapshot snapshot;
  if (PyDict_Check(object.ptr())) {
    snapshot.watch_dict(object);
  } else if (PyList_Check(object.ptr())) {
    snapshot.watch_empty(object);
  } else {
    snapshot.watch_object(object);
  }
  snapshot.seal();
  change();
  return !snapshot.holds();
}

// True if reading the int in place gives its value, or declines.
bool reads_int(nb::handle number) {
  std::int64_t value = 0;
  return !read_small_int(number.ptr(), value) ||
         (number.equal(nb::int_(value)) && value == static_cast<std::int32_t>(value));
}

}  // namespace

void bind_layout_probes(nb::module_& module) {
  module.def("notices_change", notices_change);
  module.def("reads_int", reads_int);
  module.def(
      "refers_to",
      [](const nb::weakref& reference, nb::handle object) {
        return refers_to(reference, object.ptr());
      },
      nb::arg(), nb::arg().none());
}

}  // namespace kernlaunch
