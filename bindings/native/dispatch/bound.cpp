#include "bindings/native/dispatch/bound.h"

#include <utility>

#include "bindings/native/dispatch/compiled.h"
#include "bindings/native/dispatch/jit.h"
#include "bindings/native/dispatch/stand_in.h"
#include "bindings/native/dispatch/subscript.h"
#include "bindings/native/errors.h"
#include "bindings/native/python_type.h"

namespace kernlaunch {
namespace {

struct Bound {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* kernel;
  PyObject* grid;
  PyObject* dict;
  PyObject* weak_references;
};

PyTypeObject* bound_type = nullptr;

// Nearly every one is freed before the next is made.
Bound*& spare() { return per_thread<Bound*>(); }

Bound& as_bound(PyObject* self) { return *reinterpret_cast<Bound*>(self); }

Call call_of(PyObject* const* args, std::size_t count, PyObject* keywords) {
  return {args, static_cast<std::size_t>(PyVectorcall_NARGS(count)), keywords};
}

PyObject* call_jit(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  return guarded([&] {
    const Span span;
    PyObject* kernel = as_bound(self).kernel;
    PyObject* grid = as_bound(self).grid;
    const Call call = call_of(args, count, keywords);
    if (!world.enabled) return call_run_method(kernel, call, grid);
    return Dispatcher::with<JitDispatcher>(
        kernel, [&](JitDispatcher& jit) { return jit.run_with_grid(call, grid); });
  });
}

PyObject* call_other(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  return guarded([&] {
    const Span span;
    return call_run_method(as_bound(self).kernel, call_of(args, count, keywords),
                           as_bound(self).grid);
  });
}

PyObject* call_compiled(PyObject* self, PyObject* const* args, std::size_t count,
                        PyObject* keywords) {
  return guarded([&] {
    const Span span(EntryPoint::Compiled);
    const Bound& bound = as_bound(self);
    if (world.enabled) {
      if (nb::object done =
              run_compiled(bound.kernel, bound.grid, call_of(args, count, keywords))) {
        return done;
      }
    }
    const nb::object runner =
        world.compiled_getitem(nb::handle(bound.kernel), nb::handle(bound.grid));
    return own(PyObject_Vectorcall(runner.ptr(), args, PyVectorcall_NARGS(count), keywords));
  });
}

PyObject* make_bound(PyObject* kernel, PyObject* grid, vectorcallfunc vectorcall) {
  Bound* bound = std::exchange(spare(), nullptr);
  if (bound) {
    PyObject_Init(reinterpret_cast<PyObject*>(bound), bound_type);
  } else {
    bound = PyObject_GC_New(Bound, bound_type);
    if (!bound) return nullptr;
    bound->dict = bound->weak_references = nullptr;
  }
  bound->vectorcall = vectorcall;
  bound->kernel = Py_NewRef(kernel);
  bound->grid = Py_NewRef(grid);
  PyObject_GC_Track(bound);
  return reinterpret_cast<PyObject*>(bound);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_bound(self).kernel);
  Py_VISIT(as_bound(self).grid);
  Py_VISIT(as_bound(self).dict);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  if (load(as_bound(self).weak_references)) PyObject_ClearWeakRefs(self);
  Py_CLEAR(as_bound(self).dict);
  Py_DECREF(as_bound(self).kernel);
  Py_DECREF(as_bound(self).grid);
  if (Bound* older = std::exchange(spare(), &as_bound(self))) PyObject_GC_Del(older);
  Py_DECREF(bound_type);
}

// What stock's __getitem__ would have given.
PyObject* stock_function(PyObject* self, void* = nullptr) {
  const Bound& bound = as_bound(self);
  const nb::handle getitem =
      bound.vectorcall == call_compiled ? world.compiled_getitem : world.kernel_getitem;
  return PyObject_CallFunctionObjArgs(getitem.ptr(), bound.kernel, bound.grid, nullptr);
}

// It has a function's attributes, but not its class: Dynamo's guards would fail on that.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* found = PyObject_GenericGetAttr(self, name);
  if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
  PyErr_Clear();
  const nb::object function = nb::steal(stock_function(self));
  return function ? PyObject_GetAttr(function.ptr(), name) : nullptr;
}

// Stock gives a function, which copies as itself.
PyObject* itself(PyObject* self, PyObject*) { return Py_NewRef(self); }

}  // namespace

PyObject* subscript_kernel(PyObject* kernel, PyObject* grid) {
  const bool is_jit = PyObject_TypeCheck(kernel, as_type(world.jit_class));
  return make_bound(kernel, grid, is_jit ? call_jit : call_other);
}

PyObject* subscript_compiled(PyObject* kernel, PyObject* grid) {
  return guarded([&] {
    const Span span(EntryPoint::Compiled);
    if (get_attr(kernel, names.module).is_none()) get_attr(kernel, names._init_handles)();
    return own(make_bound(kernel, grid, call_compiled));
  });
}

void bind_bound_kernel(nb::module_& module) {
  static PyMethodDef methods[] = {
      {"__copy__", itself, METH_NOARGS, nullptr}, {"__deepcopy__", itself, METH_O, nullptr}, {}};
  static PyGetSetDef attributes[] = {
      {"__wrapped__", stock_function, nullptr, nullptr, nullptr},
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
      {}};
  static PyMemberDef members[] = {
      kVectorcallMember,
      {"__dictoffset__", T_PYSSIZET, offsetof(Bound, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Bound, weak_references), READONLY, nullptr},
      {"_bound_kernel", T_OBJECT, offsetof(Bound, kernel), READONLY, nullptr},
      {"_bound_grid", T_OBJECT, offsetof(Bound, grid), READONLY, nullptr},
      {}};
  const nb::handle type =
      make_type("kernlaunch._native.BoundKernel", sizeof(Bound),
                Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                {{Py_tp_call, PyVectorcall_Call},
                 {Py_tp_descr_get, bind_as_method},
                 {Py_tp_getattro, get_attribute},
                 {Py_tp_traverse, traverse},
                 {Py_tp_dealloc, destroy},
                 {Py_tp_methods, methods},
                 {Py_tp_getset, attributes},
                 {Py_tp_members, members}});
  bound_type = as_type(type);
  module.attr("BoundKernel") = type;

  // Dynamo reads __call__, and can trace only Python. Going around setattr leaves the slot native.
  module.def("describe_bound_kernel", [](const nb::dict& attributes) {
    checked(PyDict_Update(bound_type->tp_dict, attributes.ptr()));
    PyType_Modified(bound_type);
  });
}

}  // namespace kernlaunch
