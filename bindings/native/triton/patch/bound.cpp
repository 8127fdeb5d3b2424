#include "bindings/native/triton/patch/bound.h"

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/functions.h"
#include "bindings/native/triton/jit/compiled.h"
#include "bindings/native/triton/jit/jit.h"
#include "bindings/native/triton/jit/subscript.h"

namespace kernlaunch {
namespace {

struct Bound {
  FunctionHead head;
  PyObject* kernel;
  PyObject* grid;
};

PyTypeObject* bound_type = nullptr;

Bound& as_bound(PyObject* self) { return *reinterpret_cast<Bound*>(self); }

Call call_of(PyObject* const* args, std::size_t count, PyObject* keywords) {
  return {args, static_cast<std::size_t>(PyVectorcall_NARGS(count)), keywords};
}

PyObject* call_jit(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  return translate_errors([&] {
    const Span span;
    PyObject* kernel = as_bound(self).kernel;
    PyObject* grid = as_bound(self).grid;
    const Call call = call_of(args, count, keywords);
    if (!triton_state.dispatching) return call_run_method(kernel, call, grid);
    return Dispatcher::with<JitDispatcher>(
        kernel, [&](JitDispatcher& jit) { return jit.run_with_grid(call, grid); });
  });
}

PyObject* call_other(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  return translate_errors([&] {
    const Span span;
    return call_run_method(as_bound(self).kernel, call_of(args, count, keywords),
                           as_bound(self).grid);
  });
}

PyObject* call_compiled(PyObject* self, PyObject* const* args, std::size_t count,
                        PyObject* keywords) {
  return translate_errors([&] {
    const Span span(EntryPoint::Compiled);
    const Bound& bound = as_bound(self);
    if (triton_state.dispatching) {
      if (nb::object done =
              run_compiled(bound.kernel, bound.grid, call_of(args, count, keywords))) {
        return done;
      }
    }
    const nb::object runner =
        triton_state.compiled_getitem(nb::handle(bound.kernel), nb::handle(bound.grid));
    return own(PyObject_Vectorcall(runner.ptr(), args, PyVectorcall_NARGS(count), keywords));
  });
}

// Allocating each one would add 5% to the instructions of a launch with no arguments.
PyObject* make_bound(PyObject* kernel, PyObject* grid, vectorcallfunc vectorcall) {
  Bound* bound = gil_or_thread_local<FreeList<Bound>>().take(bound_type);
  if (!bound) return nullptr;
  bound->head.vectorcall = vectorcall;
  bound->head.dict = bound->head.weak_references = nullptr;
  bound->kernel = Py_NewRef(kernel);
  bound->grid = Py_NewRef(grid);
  PyObject_GC_Track(bound);
  return reinterpret_cast<PyObject*>(bound);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_bound(self).head.dict);
  Py_VISIT(as_bound(self).kernel);
  Py_VISIT(as_bound(self).grid);
  return 0;
}

void destroy(PyObject* self) {
  clear_function_head(self);
  Py_DECREF(as_bound(self).kernel);
  Py_DECREF(as_bound(self).grid);
  gil_or_thread_local<FreeList<Bound>>().give(&as_bound(self));
  Py_DECREF(bound_type);
}

// It has the attributes of the function that stock would have given, which is its `__wrapped__`. It
// does not pass for one of that class, since Dynamo's guards would fail on it.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* found = PyObject_GenericGetAttr(self, name);
  if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
  PyErr_Clear();
  return translate_errors([&] {
    const Bound& bound = as_bound(self);
    const nb::handle getitem = bound.head.vectorcall == call_compiled
                                   ? triton_state.compiled_getitem
                                   : triton_state.kernel_getitem;
    const nb::object function = getitem(nb::handle(bound.kernel), nb::handle(bound.grid));
    return nb::handle(name).equal(nb::str("__wrapped__")) ? function : get_attr(function, name);
  });
}

}  // namespace

PyObject* subscript_kernel(PyObject* kernel, PyObject* grid) {
  const bool is_jit = PyObject_TypeCheck(kernel, as_type(triton_state.jit_class));
  return make_bound(kernel, grid, is_jit ? call_jit : call_other);
}

PyObject* subscript_compiled(PyObject* kernel, PyObject* grid) {
  return translate_errors([&] {
    const Span span(EntryPoint::Compiled);
    if (get_attr(kernel, names.module).is_none()) get_attr(kernel, names._init_handles)();
    return own(make_bound(kernel, grid, call_compiled));
  });
}

void bind_bound_kernel(nb::module_& module) {
  bound_type = as_type(make_function_type(
      "kernlaunch._native.BoundKernel", sizeof(Bound),
      {{Py_tp_getattro, get_attribute}, {Py_tp_traverse, traverse}, {Py_tp_dealloc, destroy}},
      {{"_bound_kernel", T_OBJECT, offsetof(Bound, kernel), READONLY, nullptr},
       {"_bound_grid", T_OBJECT, offsetof(Bound, grid), READONLY, nullptr}}));
  // Dynamo reads __call__, and can trace only Python.
  module.def("show_bound_kernel_call",
             [](nb::handle function) { set_attribute_only(bound_type, names.__call__, function); });
}

}  // namespace kernlaunch
