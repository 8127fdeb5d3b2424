#pragma once

#include <utility>

#include "bindings/native/cpython/objects.h"
#include "launcher/stack_buffer.h"

namespace kernlaunch {

using ObjectBuffer = StackBuffer<PyObject*, 96>;

// References to a call's worth of objects, on the stack.
class OwnedObjects {
 public:
  explicit OwnedObjects(std::size_t capacity) : objects_(capacity) {}
  OwnedObjects(const OwnedObjects&) = delete;
  OwnedObjects& operator=(const OwnedObjects&) = delete;
  ~OwnedObjects() {
    while (size_) Py_DECREF(objects_[--size_]);
  }

  PyObject* add(nb::object object) { return objects_[size_++] = object.release().ptr(); }
  PyObject* operator[](std::size_t index) { return objects_[index]; }

  nb::object into_tuple() {
    nb::object tuple = own(PyTuple_New(static_cast<Py_ssize_t>(size_)));
    std::copy_n(objects_.data(), std::exchange(size_, 0), PySequence_Fast_ITEMS(tuple.ptr()));
    return tuple;
  }

 private:
  ObjectBuffer objects_;
  std::size_t size_ = 0;
};

}  // namespace kernlaunch
