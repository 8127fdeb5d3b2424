#include "bindings/native/dispatch/stand_in.h"

#include "bindings/native/python_type.h"

namespace kernlaunch {
namespace {

struct StandIn {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* weak_references;
  const nb::handle* original;
};

// Null until Triton has been read.
PyObject* original_of(PyObject* self) { return reinterpret_cast<StandIn*>(self)->original->ptr(); }

// Any other is the replaced function's, `__class__` included, so that inspect, mock and
// functools.wraps find what they would in stock.
bool is_own_attribute(PyObject* self, PyObject* name) {
  return PyDict_Contains(Py_TYPE(self)->tp_dict, name) == 1 &&
         PyUnicode_CompareWithASCIIString(name, "__doc__") != 0 &&
         PyUnicode_CompareWithASCIIString(name, "__module__") != 0;
}

PyObject* get_attribute(PyObject* self, PyObject* name) {
  if (is_own_attribute(self, name) || !original_of(self))
    return PyObject_GenericGetAttr(self, name);
  return PyObject_GetAttr(original_of(self), name);
}

int set_attribute(PyObject* self, PyObject* name, PyObject* value) {
  if (!original_of(self)) return PyObject_GenericSetAttr(self, name, value);
  return PyObject_SetAttr(original_of(self), name, value);
}

// A function pickles and copies by name.
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

nb::handle make_stand_in_type() {
  static PyMethodDef methods[] = {{"__reduce_ex__", reduce, METH_O, nullptr}, {}};
  static PyMemberDef members[] = {
      kVectorcallMember,
      {"__weaklistoffset__", T_PYSSIZET, offsetof(StandIn, weak_references), READONLY, nullptr},
      {}};
  return make_type("kernlaunch._native.Function", sizeof(StandIn),
                   Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   {{Py_tp_call, PyVectorcall_Call},
                    {Py_tp_descr_get, bind_as_method},
                    {Py_tp_getattro, get_attribute},
                    {Py_tp_setattro, set_attribute},
                    {Py_tp_methods, methods},
                    {Py_tp_members, members}});
}

}  // namespace

PyObject* bind_as_method(PyObject* self, PyObject* object, PyObject*) {
  return object && object != Py_None ? PyMethod_New(self, object) : Py_NewRef(self);
}

nb::handle make_stand_in(vectorcallfunc body, const nb::handle& original) {
  static const nb::handle type = make_stand_in_type();
  const nb::handle made = own(PyType_GenericAlloc(as_type(type), 0)).release();
  auto* stand_in = reinterpret_cast<StandIn*>(made.ptr());
  stand_in->vectorcall = body;
  stand_in->original = &original;
  return made;
}

}  // namespace kernlaunch
