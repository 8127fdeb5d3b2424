// For `profile --compare`: a wrapper that times one of stock Triton's entry points. They call each
// other, and a wrapper in Python would add to the time of the outer one, and so to our "saving".
#include <algorithm>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/functions.h"
#include "bindings/native/telemetry/profile.h"

namespace kernlaunch {
namespace {

struct Timed {
  FunctionHead head;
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
  return translate_errors([&] {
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

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_timed(self).head.dict);
  Py_VISIT(as_timed(self).function);
  Py_VISIT(as_timed(self).name);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  clear_function_head(self);
  Py_XDECREF(as_timed(self).function);
  Py_XDECREF(as_timed(self).name);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

void bind_stock_timer(nb::module_& module) {
  const nb::handle type =
      make_function_type("kernlaunch._native.Timed", sizeof(Timed),
                         {{Py_tp_traverse, traverse}, {Py_tp_dealloc, destroy}});
  nb::enum_<EntryPoint>(module, "EntryPoint")
      .value("KERNEL", EntryPoint::Kernel)
      .value("COMPILED", EntryPoint::Compiled)
      .value("LAUNCHER", EntryPoint::Launcher);
  module.def("timed", [type](nb::handle function, EntryPoint entry_point, nb::handle name) {
    nb::object self = own(PyType_GenericAlloc(as_type(type), 0));
    Timed& timed = as_timed(self.ptr());
    timed.head.vectorcall = call;
    timed.function = function.inc_ref().ptr();
    timed.name = name.inc_ref().ptr();
    timed.entry_point = entry_point;
    return self;
  });
}

}  // namespace kernlaunch
