// For `profile --compare`: a wrapper that times one of stock Triton's entry points. They call each
// other, and a wrapper in Python would add to the time of the outer one, and so to our "saving".
#include <nanobind/stl/string.h>

#include <algorithm>

#include "bindings/native/errors.h"
#include "bindings/native/profile.h"
#include "bindings/native/python_type.h"

namespace kernlaunch {
namespace {

struct Timed {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* dict;
  PyObject* weak_references;
  PyObject* function;
  PyObject* name;  // the kernel's, or a function that finds it from the first argument
  EntryPoint entry_point;
};

Timed& as_timed(PyObject* self) { return *reinterpret_cast<Timed*>(self); }

bool is_warmup(PyObject* const* values, PyObject* keywords) {
  if (!keywords) return false;
  const Objects given = items_of(keywords);
  const auto found = std::ranges::find(given, names.warmup);
  return found != given.end() && values[found - given.begin()] == Py_True;
}

PyObject* call(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  const Timed& timed = as_timed(self);
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  const bool is_named = PyUnicode_Check(timed.name);
  if (Span::is_open() || (!is_named && positional == 0))
    return PyObject_Vectorcall(timed.function, args, count, keywords);
  return guarded([&] {
    const nb::object name =
        is_named ? nb::borrow(timed.name) : own(PyObject_CallOneArg(timed.name, args[0]));
    Counters& kernel = counters_for(text_of(name));
    const bool warmup = is_warmup(args + positional, keywords);
    const Span span(timed.entry_point);
    nb::object result = own(PyObject_Vectorcall(timed.function, args, count, keywords));
    if (!warmup) Span::count_launch(kernel);
    return result;
  });
}

PyObject* bind_method(PyObject* self, PyObject* object, PyObject*) {
  return object && object != Py_None ? PyMethod_New(self, object) : Py_NewRef(self);
}

// Stock gives a function, which copies as itself.
PyObject* itself(PyObject* self, PyObject*) { return Py_NewRef(self); }

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_timed(self).dict);
  Py_VISIT(as_timed(self).function);
  Py_VISIT(as_timed(self).name);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  Py_XDECREF(as_timed(self).dict);
  Py_XDECREF(as_timed(self).function);
  Py_XDECREF(as_timed(self).name);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

void bind_stock_timer(nb::module_& module) {
  static PyMethodDef methods[] = {
      {"__copy__", itself, METH_NOARGS, nullptr}, {"__deepcopy__", itself, METH_O, nullptr}, {}};
  static PyGetSetDef attributes[] = {
      {"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
  static PyMemberDef members[] = {
      kVectorcallMember,
      {"__dictoffset__", T_PYSSIZET, offsetof(Timed, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Timed, weak_references), READONLY, nullptr},
      {}};
  const nb::handle type =
      make_type("kernlaunch._native.Timed", sizeof(Timed),
                Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                    Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                {{Py_tp_call, PyVectorcall_Call},
                 {Py_tp_descr_get, bind_method},
                 {Py_tp_traverse, traverse},
                 {Py_tp_dealloc, destroy},
                 {Py_tp_methods, methods},
                 {Py_tp_getset, attributes},
                 {Py_tp_members, members}});

  module.def("timed", [type](nb::handle function, const std::string& entry_point, nb::handle name) {
    const auto* found = std::ranges::find(kEntryPointNames, entry_point);
    if (found == kEntryPointNames.end()) throw nb::value_error("no such entry point");
    nb::object self = own(PyType_GenericAlloc(as_type(type), 0));
    Timed& timed = as_timed(self.ptr());
    timed.vectorcall = call;
    timed.function = function.inc_ref().ptr();
    timed.name = name.inc_ref().ptr();
    timed.entry_point = static_cast<EntryPoint>(found - kEntryPointNames.begin());
    return self;
  });
}

}  // namespace kernlaunch
