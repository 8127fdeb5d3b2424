// The native bodies of Triton's `run` methods, subscripts and key function.
#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/functions.h"
#include "bindings/native/triton/jit/jit.h"
#include "bindings/native/triton/patch/bound.h"
#include "bindings/native/triton/state.h"
#include "bindings/native/triton/wrappers/wrappers.h"

namespace kernlaunch {
namespace {

template <typename T, nb::handle TritonState::* kStockRun>
PyObject* run(PyObject*, PyObject* const* args, std::size_t count, PyObject* keywords) {
  const std::size_t positional = PyVectorcall_NARGS(count);
  if (!triton_state.dispatching || positional == 0 || !Dispatcher::can_attach_to(args[0])) {
    return PyObject_Vectorcall((triton_state.*kStockRun).ptr(), args, positional, keywords);
  }
  return translate_errors([&] {
    const Span span;
    const Nesting nesting;
    return Dispatcher::with<T>(args[0], [&](T& dispatcher) {
      return dispatcher.run({args + 1, positional - 1, keywords});
    });
  });
}

// __getitem__ as a function's body. Its first call on a class also takes over that class's slot.
template <binaryfunc kSubscript, nb::handle TritonState::* kStock>
PyObject* getitem(PyObject* function, PyObject* const* args, std::size_t count,
                  PyObject* keywords) {
  if (PyVectorcall_NARGS(count) != 2 || keywords) {
    return PyObject_Vectorcall((triton_state.*kStock).ptr(), args, count, keywords);
  }
  PyTypeObject* type = Py_TYPE(args[0]);
  if (class_attr(type, names.__getitem__).is(function)) {
    set_subscript_slot(type, kSubscript);
  }
  return kSubscript(args[0], args[1]);
}

// Triton's memo of keys compares values with ==, so that 1, 1.0 and True share a kernel. This one
// adds a fingerprint, and leaves the making of keys to Triton.
PyObject* compute_cache_key(PyObject*, PyObject* const* args, std::size_t count,
                            PyObject* keywords) {
  if (PyVectorcall_NARGS(count) != 3 || keywords) {
    return PyObject_Vectorcall(triton_state.compute_cache_key.ptr(), args, count, keywords);
  }
  return translate_errors([&] {
    const nb::handle memo = args[0];
    const nb::handle specialization = args[1];
    const nb::handle options = args[2];
    const nb::object values = own(PySequence_Tuple(specialization.ptr()));
    const nb::object exact = nb::make_tuple(values, nb::str(options), fingerprint(values));
    nb::object key = own(PyObject_CallMethodOneArg(memo.ptr(), names.get, exact.ptr()));
    if (key.is_none()) {
      key = triton_state.compute_cache_key(nb::dict(), specialization, options);
      memo[exact] = key;
    }
    return key;
  });
}

}  // namespace

void bind_dispatch(nb::module_& module) {
  Dispatcher::bind(module);
  constexpr auto run_heuristics = run<HeuristicsDispatcher, &TritonState::heuristics_run>;
  triton_state.our_jit_run =
      make_stand_in(run<JitDispatcher, &TritonState::jit_run>, triton_state.jit_run);
  triton_state.our_compute_cache_key =
      make_stand_in(compute_cache_key, triton_state.compute_cache_key);
  module.attr("jit_run") = triton_state.our_jit_run;
  module.attr("compute_cache_key") = triton_state.our_compute_cache_key;
  module.attr("tuner_run") =
      make_stand_in(run<TunerDispatcher, &TritonState::tuner_run>, triton_state.tuner_run);
  module.attr("heuristics_run") = make_stand_in(run_heuristics, triton_state.heuristics_run);
  const auto def_giving = [&](const char* name, vectorcallfunc body) {
    module.def(name, [body](nb::handle function) {
      give_native_body(function, body);
      return function;
    });
  };
  def_giving("as_heuristics_run", run_heuristics);
  def_giving("as_kernel_getitem", getitem<subscript_kernel, &TritonState::kernel_getitem>);
  def_giving("as_compiled_getitem", getitem<subscript_compiled, &TritonState::compiled_getitem>);
}

}  // namespace kernlaunch
