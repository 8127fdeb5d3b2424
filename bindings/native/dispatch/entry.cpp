#include "bindings/native/dispatch/entry.h"

#include "bindings/native/dispatch/arithmetic.h"
#include "bindings/native/dispatch/bound.h"
#include "bindings/native/dispatch/jit.h"
#include "bindings/native/dispatch/stand_in.h"
#include "bindings/native/dispatch/wrappers.h"
#include "bindings/native/errors.h"
#include "bindings/native/layout_probes.h"
#include "bindings/native/triton/host.h"

namespace kernlaunch {
namespace {

template <typename T, nb::handle World::* kStockRun>
PyObject* run(PyObject*, PyObject* const* args, std::size_t count, PyObject* keywords) {
  const std::size_t positional = PyVectorcall_NARGS(count);
  if (!world.enabled || positional == 0 || !Dispatcher::can_attach_to(args[0])) {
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
template <binaryfunc kSubscript, nb::handle World::* kStock>
PyObject* getitem(PyObject* function, PyObject* const* args, std::size_t count,
                  PyObject* keywords) {
  if (PyVectorcall_NARGS(count) != 2 || keywords) {
    return PyObject_Vectorcall((world.*kStock).ptr(), args, count, keywords);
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

// Triton's memo of keys compares values with ==, so that 1, 1.0 and True share a kernel. This one
// adds a fingerprint, and leaves the making of keys to Triton.
PyObject* compute_cache_key(PyObject*, PyObject* const* args, std::size_t count,
                            PyObject* keywords) {
  if (PyVectorcall_NARGS(count) != 3 || keywords) {
    return PyObject_Vectorcall(world.compute_cache_key.ptr(), args, count, keywords);
  }
  return guarded([&] {
    const nb::handle memo = args[0];
    const nb::handle specialization = args[1];
    const nb::handle options = args[2];
    const nb::object values = own(PySequence_Tuple(specialization.ptr()));
    const nb::object exact = nb::make_tuple(values, nb::str(options), fingerprint(values));
    nb::object key = own(PyObject_CallMethodOneArg(memo.ptr(), names.get, exact.ptr()));
    if (key.is_none()) {
      key = world.compute_cache_key(nb::dict(), specialization, options);
      memo[exact] = key;
    }
    return key;
  });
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
  bind_layout_probes(module);
  constexpr auto run_heuristics = run<HeuristicsDispatcher, &World::heuristics_run>;
  world.our_jit_run = make_stand_in(run<JitDispatcher, &World::jit_run>, world.jit_run);
  world.our_compute_cache_key = make_stand_in(compute_cache_key, world.compute_cache_key);
  module.attr("jit_run") = world.our_jit_run;
  module.attr("compute_cache_key") = world.our_compute_cache_key;
  module.attr("tuner_run") =
      make_stand_in(run<TunerDispatcher, &World::tuner_run>, world.tuner_run);
  module.attr("heuristics_run") = make_stand_in(run_heuristics, world.heuristics_run);
  module.def("as_heuristics_run", give_native_body<run_heuristics>);
  module.def("as_kernel_getitem",
             give_native_body<getitem<subscript_kernel, &World::kernel_getitem>>);
  module.def("as_compiled_getitem",
             give_native_body<getitem<subscript_compiled, &World::compiled_getitem>>);
  module.def("speed_up_arithmetic", speed_up_arithmetic);
  module.def("set_world", set_world);
  module.def("set_mode", set_mode);
}

}  // namespace kernlaunch
