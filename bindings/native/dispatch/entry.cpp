#include "bindings/native/dispatch/entry.h"

#include "bindings/native/dispatch/arithmetic.h"
#include "bindings/native/dispatch/bound.h"
#include "bindings/native/dispatch/jit.h"
#include "bindings/native/dispatch/wrappers.h"
#include "bindings/native/errors.h"
#include "bindings/native/python_type.h"
#include "bindings/native/triton/host.h"

namespace kernlaunch {
namespace {

template <typename T, nb::handle World::* kStockRun>
PyObject* run(PyObject*, PyObject* const* args, std::size_t count, PyObject* keywords) {
  const std::size_t positional = PyVectorcall_NARGS(count);
  if (!world.enabled || positional == 0 || !Py_TYPE(args[0])->tp_dictoffset) {
    return PyObject_Vectorcall((world.*kStockRun).ptr(), args, positional, keywords);
  }
  return guarded([&] {
    const Span span;
    const Nesting nesting;
    return Dispatcher::with<T>(args[0], [&](T& dispatcher) {
      return dispatcher.run({args + 1, positional - 1, keywords});
    });
  });
}

// __getitem__ as a function's body. Its first call on a class also takes over that class's slot,
// which assigning to __getitem__ anywhere above it resets.
template <binaryfunc kSubscript>
PyObject* getitem(PyObject* function, PyObject* const* args, std::size_t count,
                  PyObject* keywords) {
  if (PyVectorcall_NARGS(count) != 2 || keywords) {
    PyErr_SetString(PyExc_TypeError, "__getitem__ takes a kernel and a grid");
    return nullptr;
  }
  PyTypeObject* type = Py_TYPE(args[0]);
  if (class_attr(type, names.__getitem__).is(function)) {
    type->tp_as_mapping->mp_subscript = kSubscript;
  }
  return kSubscript(args[0], args[1]);
}

// Keeps a Python function's code for those who read it, Dynamo above all, and runs C++ instead.
template <vectorcallfunc kBody>
nb::handle give_native_body(nb::handle function) {
  if (!PyFunction_Check(function.ptr())) throw nb::type_error("expected a Python function");
  auto* object = reinterpret_cast<PyFunctionObject*>(function.ptr());
#if PY_VERSION_HEX >= 0x030C0000
  PyFunction_SetVectorcall(object, kBody);
#else
  object->vectorcall = kBody;
#endif
  return function;
}

// A method with no Python function behind it, since 3.11 runs a function's code whatever its body.
struct Method {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* dict;
};

PyObject* bind_method(PyObject* self, PyObject* object, PyObject*) {
  return object && object != Py_None ? PyMethod_New(self, object) : Py_NewRef(self);
}

PyObject* reduce_method(PyObject* self, PyObject*) {
  return PyObject_GetAttrString(self, "__qualname__");
}

nb::handle make_method_type() {
  static PyMethodDef methods[] = {{"__reduce__", reduce_method, METH_NOARGS, nullptr}, {}};
  static PyGetSetDef attributes[] = {
      {"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
  static PyMemberDef members[] = {
      kVectorcallMember,
      {"__dictoffset__", T_PYSSIZET, offsetof(Method, dict), READONLY, nullptr},
      {}};
  return make_type("kernlaunch._native.Method", sizeof(Method),
                   Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   {{Py_tp_call, PyVectorcall_Call},
                    {Py_tp_descr_get, bind_method},
                    {Py_tp_methods, methods},
                    {Py_tp_getset, attributes},
                    {Py_tp_members, members}});
}

nb::handle make_method(nb::handle type, vectorcallfunc body) {
  const nb::handle method = own(PyType_GenericAlloc(as_type(type), 0)).release();
  reinterpret_cast<Method*>(method.ptr())->vectorcall = body;
  return method;
}

// Triton's memo of keys compares values with ==, so that 1, 1.0 and True share a kernel. This one
// adds a fingerprint, and leaves the making of keys to Triton.
nb::object compute_cache_key(nb::handle memo, nb::handle specialization, nb::handle options) {
  const nb::object values = own(PySequence_Tuple(specialization.ptr()));
  const nb::object exact = nb::make_tuple(values, nb::str(options), fingerprint(values));
  nb::object key = own(PyObject_CallMethodOneArg(memo.ptr(), names.get, exact.ptr()));
  if (key.is_none())
    memo[exact] = key = world.compute_cache_key(nb::dict(), specialization, options);
  return key;
}

void set_world(nb::handle given) {
#define KERNLAUNCH_READ(name) world.name = nb::object(given.attr(#name)).release();
  KERNLAUNCH_WORLD(KERNLAUNCH_READ)
#undef KERNLAUNCH_READ
  world.injects_fpsan = is_true(given.attr("injects_fpsan"));
}

void set_mode(bool enabled, bool strict, bool verifying) {
  host.verifying = verifying;
  world.enabled = enabled;
  world.strict = strict;
  ++world.generation;
}

}  // namespace

void bind_dispatch(nb::module_& module) {
  Dispatcher::bind(module);
  bind_bound_kernel(module);
  constexpr auto run_heuristics = run<HeuristicsDispatcher, &World::heuristics_run>;
  const nb::handle method_type = make_method_type();
  world.our_jit_run = make_method(method_type, run<JitDispatcher, &World::jit_run>);
  module.attr("jit_run") = world.our_jit_run;
  module.attr("tuner_run") = make_method(method_type, run<TunerDispatcher, &World::tuner_run>);
  module.attr("heuristics_run") = make_method(method_type, run_heuristics);
  module.def("as_heuristics_run", give_native_body<run_heuristics>);
  module.def("as_kernel_getitem", give_native_body<getitem<subscript_kernel>>);
  module.def("as_compiled_getitem", give_native_body<getitem<subscript_compiled>>);
  module.def("compute_cache_key", compute_cache_key);
  world.our_compute_cache_key = nb::object(module.attr("compute_cache_key")).release();
  module.def("speed_up_arithmetic", speed_up_arithmetic);
  module.def("set_world", set_world);
  module.def("set_mode", set_mode);
}

}  // namespace kernlaunch
