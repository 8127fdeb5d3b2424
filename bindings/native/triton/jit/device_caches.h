// An entry of JITFunction.device_caches.
#pragma once

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

// True for a dict, and for a subclass such as defaultdict that leaves __getitem__ alone.
inline bool reads_as_dict(nb::handle object) {
  return PyDict_Check(object.ptr()) && class_attr(Py_TYPE(object.ptr()), names.__getitem__)
                                           .is(class_attr(&PyDict_Type, names.__getitem__));
}

struct DeviceCaches {
  // False if `device_caches` has no entry for the device, or one of an unknown form.
  DeviceCaches(nb::handle device_caches, nb::handle device) {
    if (!device_caches || !reads_as_dict(device_caches)) return;
    const nb::object found = lookup(device_caches, device.ptr());
    if (!found || !PyTuple_CheckExact(found.ptr()) || nb::len(found) != 5) return;
    const Objects items = items_of(found.ptr());
    if (!PyDict_Check(items[1])) return;
    entry = found;
    kernels = items[0];
    key_memo = items[1];
    backend = items[3];
    binder = items[4];
  }

  explicit operator bool() const { return entry.is_valid(); }

  nb::object entry;  // which owns the rest
  nb::handle kernels;
  nb::handle key_memo;
  nb::handle backend;
  nb::handle binder;
};

}  // namespace kernlaunch
