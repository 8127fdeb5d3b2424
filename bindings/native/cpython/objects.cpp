#include "bindings/native/cpython/objects.h"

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

#ifdef Py_GIL_DISABLED
// Item by item, since every way of copying a list whole takes its lock.
nb::object snapshot_items(nb::handle tuple_or_list) {
  PyObject* list = tuple_or_list.ptr();
  if (!PyList_Check(list)) return nb::borrow(list);
  const Py_ssize_t size = PyList_GET_SIZE(list);
  nb::object tuple = own(PyTuple_New(size));
  for (Py_ssize_t i = 0; i < size; ++i) {
    PyObject* item = PyList_GetItemRef(list, i);
    if (!item) {  // Another thread has just shortened the list.
      PyErr_Clear();
      return own(PyList_AsTuple(list));
    }
    PyTuple_SET_ITEM(tuple.ptr(), i, item);
  }
  return tuple;
}
#endif

unsigned version_tag(PyTypeObject* type) {
  class_attr(type, names.get);  // Any lookup assigns a tag.
  return load(type->tp_version_tag);
}

std::string text_of(nb::handle object) {
  const nb::object bytes =
      own(PyUnicode_AsEncodedString(nb::str(object).ptr(), "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(bytes.ptr()), nb::len(bytes)};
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
