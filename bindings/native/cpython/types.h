// Types made with CPython's own API, for objects whose calls are too hot for nanobind.
#pragma once

#include <Python.h>
#include <structmember.h>

#include <utility>
#include <vector>

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

struct Slot : PyType_Slot {
  template <typename T>
  Slot(int id, T* value) : PyType_Slot{id, reinterpret_cast<void*>(value)} {}
};

// The type is never released.
inline nb::handle make_type(const char* name, std::size_t size, unsigned flags,
                            const std::vector<Slot>& given) {
  std::vector<PyType_Slot> slots(given.begin(), given.end());
  slots.emplace_back();
  PyType_Spec spec{name, static_cast<int>(size), 0,
                   static_cast<unsigned>(Py_TPFLAGS_DEFAULT | flags), slots.data()};
  return own(PyType_FromSpec(&spec)).release();
}

// Keeps the memory of one freed object of a collected type for the next, as CPython's free lists
// do.
template <typename Object>
class FreeList {
 public:
  Object* take(PyTypeObject* type) {
    if (!spare_) return PyObject_GC_New(Object, type);
    return reinterpret_cast<Object*>(
        PyObject_Init(reinterpret_cast<PyObject*>(std::exchange(spare_, nullptr)), type));
  }

  void give(Object* untracked) {
    if (Object* older = std::exchange(spare_, untracked)) PyObject_GC_Del(older);
  }

 private:
  Object* spare_ = nullptr;
};

// Each callable object of ours starts with the function that is its body.
inline constexpr PyMemberDef kVectorcallMember{"__vectorcalloffset__", T_PYSSIZET, sizeof(PyObject),
                                               READONLY, nullptr};

}  // namespace kernlaunch
