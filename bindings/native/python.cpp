#include "bindings/native/python.h"

namespace kernlaunch {

void intern_names() {
#define KERNLAUNCH_INTERN(name) names.name = own(PyUnicode_InternFromString(#name)).release().ptr();
  KERNLAUNCH_NAMES(KERNLAUNCH_INTERN)
#undef KERNLAUNCH_INTERN
}

nb::object tuple_of(Objects items) {
  nb::object tuple = own(PyTuple_New(std::ssize(items)));
  for (Py_ssize_t i = 0; PyObject* item : items)
    PyTuple_SET_ITEM(tuple.ptr(), i++, Py_NewRef(item));
  return tuple;
}

unsigned version_tag(PyTypeObject* type) {
  _PyType_Lookup(type, names.get);  // Any lookup assigns a tag.
  return type->tp_version_tag;
}

std::string describe(PyObject* object) {
  // Only numbers are shown: the repr of a tensor would read device memory.
  if (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || object == Py_None) {
    if (const nb::object text = nb::steal(PyUnicode_FromFormat("%.60R", object))) {
      return PyUnicode_AsUTF8(text.ptr());
    }
    PyErr_Clear();
  }
  return std::string("a value of type ") + Py_TYPE(object)->tp_name;
}

}  // namespace kernlaunch
