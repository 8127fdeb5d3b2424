#pragma once

#include <string_view>

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

// The bytes of an object that has the buffer protocol, which cannot move or resize meanwhile.
class HostBuffer {
 public:
  explicit HostBuffer(nb::handle object, int flags = PyBUF_C_CONTIGUOUS) {
    checked(PyObject_GetBuffer(object.ptr(), &view_, flags));
  }
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;
  ~HostBuffer() { PyBuffer_Release(&view_); }

  const Py_buffer* operator->() const { return &view_; }
  std::string_view bytes() const {
    return {static_cast<const char*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

}  // namespace kernlaunch
