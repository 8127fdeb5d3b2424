// Native callables that pass for the Python functions which they replace.
#pragma once

#include <utility>

#include "bindings/native/cpython/types.h"

namespace kernlaunch {

// The head of each callable object that passes for a function: it has attributes and weak
// references, binds as a method, and copies as itself.
struct FunctionHead {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* dict;
  PyObject* weak_references;
};

// A collected type for objects that start with that head. `more` adds Py_tp_traverse and
// Py_tp_dealloc.
nb::handle make_function_type(const char* name, std::size_t size, std::initializer_list<Slot> more,
                              std::initializer_list<PyMemberDef> more_members = {});

// Their tp_dealloc starts with this.
inline void clear_function_head(PyObject* self) {
  auto* head = reinterpret_cast<FunctionHead*>(self);
  PyObject_GC_UnTrack(self);
  if (load(head->weak_references)) PyObject_ClearWeakRefs(self);
  Py_CLEAR(head->dict);
}

// Keeps a Python function's code for those who read it, Dynamo above all, and runs `body` instead.
void give_native_body(nb::handle function, vectorcallfunc body);

// These make CPython call C++ for object[key] and object(...), while the class's attribute stays
// what it was. Assigning to that attribute, on the class or on a base, resets the slot.
inline void set_subscript_slot(PyTypeObject* type, binaryfunc body) {
  type->tp_as_mapping->mp_subscript = body;
}
inline ternaryfunc exchange_call_slot(PyTypeObject* type, ternaryfunc body) {
  return std::exchange(type->tp_call, body);
}

// The reverse: sets the class's attribute, and leaves its slots as they are.
void set_attribute_only(PyTypeObject* type, PyObject* name, nb::handle value);

// CPython 3.11 neither passes vectorcall on to a class written in Python, nor withdraws it from one
// whose __call__ is replaced. This sets it to whether the class's slot is still `call`.
inline void keep_vectorcall_if(PyTypeObject* type, ternaryfunc call) {
  if (PyType_HasFeature(type, Py_TPFLAGS_HAVE_VECTORCALL) != (type->tp_call == call)) {
    type->tp_flags ^= Py_TPFLAGS_HAVE_VECTORCALL;
  }
}

// A callable that runs `body`, and stands in for whichever function `original` holds at the time.
// It is not itself a function, since CPython 3.11 runs a function's code whatever its body.
nb::handle make_stand_in(vectorcallfunc body, const nb::handle& original);

}  // namespace kernlaunch
