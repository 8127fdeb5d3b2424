#include "bindings/native/dispatch/wrappers.h"

namespace kernlaunch {

HeuristicsDispatcher::Plan::Plan(const Call& call, nb::handle arg_names, nb::handle heuristics)
    : parameters(arg_names),
      results(heuristics),
      named(call, parameters.items()),
      keywords(merge_names(call.names(), results.items())) {
  for (PyObject* name : results.items()) {
    destinations.push_back(call.positional + index_of(items_of(keywords.ptr()), name));
  }
}

nb::object HeuristicsDispatcher::run(const Call& call) {
  if (skipped()) return fall_back(Fallback::Skipped, world.heuristics_run, call);
  const nb::object heuristics = get_attr(owner(), names.values);
  const nb::object arg_names = get_attr(owner(), names.arg_names);
  if (!PyDict_CheckExact(heuristics.ptr()) || !NameList::is_list(arg_names)) {
    return fall_back(Fallback::Patched, world.heuristics_run, call);
  }

  const std::size_t count = PyDict_GET_SIZE(heuristics.ptr());
  ObjectBuffer result_names(count);
  OwnedObjects held(2 * count);  // the functions, then their results
  PyObject* function = nullptr;
  for (Py_ssize_t position = 0, i = 0; static_cast<std::size_t>(i) < count; ++i) {
    PyDict_Next(heuristics.ptr(), &position, &result_names[i], &function);
    if (!PyUnicode_Check(result_names[i]))
      return fall_back(Fallback::BadCall, world.heuristics_run, call);
    held.add(nb::borrow(function));
  }
  Shared<Plan> plan = plans_.find(call);
  if (!plan || !plan->parameters.matches(arg_names) ||
      !same_objects(plan->results.items(), {result_names.data(), count})) [[unlikely]] {
    if (plan) plans_.clear();
    plan = plans_.add(call, share<Plan>(call, arg_names, heuristics));
  }
  if (!plan->named.is_valid()) return fall_back(Fallback::BadCall, world.heuristics_run, call);

  ObjectBuffer args(call.positional + PyTuple_GET_SIZE(plan->keywords.ptr()));
  std::ranges::copy(call.values(), args.data());
  {
    // Each function is owed a dict of its own. One that was neither kept nor changed is as good.
    std::optional<LentDict> dict;
    const Objects result_keys = plan->results.items();
    for (std::size_t i = 0; i < count; ++i) {
      std::size_t known = i - 1;
      if (!dict || Py_REFCNT(dict->ptr()) != 1 || !dict->unchanged()) {
        dict.emplace(plan->named.fill(call.args));
        known = 0;
      }
      for (; known < i; ++known) dict->set(result_keys[known], held[count + known]);
      args[plan->destinations[i]] = held.add(call_back(held[i], dict->ptr()));
    }
  }
  return run_below({args.data(), call.positional, plan->keywords.ptr()});
}

}  // namespace kernlaunch
