// An entry of JITFunction.device_caches.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

struct DeviceCaches {
  // False if `device_caches` has no entry for the device, or one of an unknown form.
  DeviceCaches(nb::handle device_caches, nb::handle device) {
    if (!device_caches || !PyDict_Check(device_caches.ptr())) return;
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
