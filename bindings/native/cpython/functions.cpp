#include "bindings/native/cpython/functions.h"

namespace kernlaunch {
namespace {

constexpr unsigned kFunctionFlags = Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                                    Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION;

PyObject* bind_as_method(PyObject* self, PyObject* object, PyObject*) {
  return object && object != Py_None ? PyMethod_New(self, object) : Py_NewRef(self);
}

PyObject* itself(PyObject* self, PyObject*) { return Py_NewRef(self); }

struct StandIn {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* weak_references;
  const nb::handle* original;
};

// Null until there is one.
PyObject* original_of(PyObject* self) {
  const nb::handle original = *reinterpret_cast<StandIn*>(self)->original;
  return original.is_none() ? nullptr : original.ptr();
}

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
  return make_type("kernlaunch._native.Function", sizeof(StandIn), kFunctionFlags,
                   {{Py_tp_call, PyVectorcall_Call},
                    {Py_tp_descr_get, bind_as_method},
                    {Py_tp_getattro, get_attribute},
                    {Py_tp_setattro, set_attribute},
                    {Py_tp_methods, methods},
                    {Py_tp_members, members}});
}

}  // namespace

nb::handle make_function_type(const char* name, std::size_t size, std::initializer_list<Slot> more,
                              std::initializer_list<PyMemberDef> more_members) {
  static PyMethodDef methods[] = {
      {"__copy__", itself, METH_NOARGS, nullptr}, {"__deepcopy__", itself, METH_O, nullptr}, {}};
  static PyGetSetDef attributes[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
  std::vector<PyMemberDef> members(more_members);  // CPython copies these.
  members.insert(members.end(),
                 {kVectorcallMember,
                  {"__dictoffset__", T_PYSSIZET, offsetof(FunctionHead, dict), READONLY, nullptr},
                  {"__weaklistoffset__", T_PYSSIZET, offsetof(FunctionHead, weak_references),
                   READONLY, nullptr},
                  {}});
  std::vector<Slot> slots(more);
  slots.insert(slots.end(), {{Py_tp_call, PyVectorcall_Call},
                             {Py_tp_descr_get, bind_as_method},
                             {Py_tp_methods, methods},
                             {Py_tp_getset, attributes},
                             {Py_tp_members, members.data()}});
  return make_type(name, size, kFunctionFlags | Py_TPFLAGS_HAVE_GC, slots);
}

void give_native_body(nb::handle function, vectorcallfunc body) {
  if (!PyFunction_Check(function.ptr())) throw nb::type_error("expected a Python function");
  auto* object = reinterpret_cast<PyFunctionObject*>(function.ptr());
#if PY_VERSION_HEX >= 0x030C0000
  PyFunction_SetVectorcall(object, body);
#else
  object->vectorcall = body;
#endif
}

void set_attribute_only(PyTypeObject* type, PyObject* name, nb::handle value) {
  checked(PyDict_SetItem(type->tp_dict, name, value.ptr()));
  PyType_Modified(type);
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
