#include "bindings/native/triton/wrappers/wrappers.h"

namespace kernlaunch {
namespace {

nb::object watch_and_copy(Snapshot& snapshot, nb::handle dict) {
  snapshot.watch_dict(dict);
  snapshot.seal();
  return own(PyDict_Copy(dict.ptr()));
}

}  // namespace

HeuristicsDispatcher::Plan::Plan(const Call& call, nb::handle arg_names, nb::handle heuristics)
    : source(heuristics),
      functions(watch_and_copy(snapshot, heuristics)),
      parameters(arg_names),
      results(functions),
      named(call, parameters.items()),
      keywords(merge_names(call.names(), results.items())) {
  for (PyObject* name : results.items()) {
    has_text_names = has_text_names && PyUnicode_Check(name);
    steps.push_back(
        {lookup(functions, name), call.positional + index_of(items_of(keywords.ptr()), name)});
  }
}

nb::object HeuristicsDispatcher::run(const Call& call) {
  if (settings().skipped) return fall_back(Fallback::Skipped, triton_state.heuristics_run, call);
  const nb::object heuristics = get_attr(owner(), names.values);
  const nb::object arg_names = get_attr(owner(), names.arg_names);
  if (!PyDict_CheckExact(heuristics.ptr()) || !NameList::is_list(arg_names)) {
    return fall_back(Fallback::Patched, triton_state.heuristics_run, call);
  }

  const Shared<Plan> plan = plan_for(plans_, call, arg_names, heuristics);
  if (!plan->named.is_valid() || !plan->has_text_names) {
    return fall_back(Fallback::BadCall, triton_state.heuristics_run, call);
  }

  const std::size_t count = plan->steps.size();
  OwnedObjects results(count);
  ObjectBuffer args(call.positional + PyTuple_GET_SIZE(plan->keywords.ptr()));
  std::ranges::copy(call.values(), args.data());
  {
    // Stock passes each heuristic a fresh dict. Reuse the previous one if that heuristic neither
    // stored nor modified it.
    std::optional<CallbackDict> dict;
    const Objects result_keys = plan->results.items();
    for (std::size_t i = 0; i < count; ++i) {
      std::size_t known = i - 1;
      if (!dict || dict->is_kept() || !dict->unchanged()) {
        dict.emplace(plan->named.fill(call.args));
        known = 0;
      }
      for (; known < i; ++known) dict->set(result_keys[known], results[known]);
      const auto [function, destination] = plan->steps[i];
      args[destination] = results.add(call_back(function, dict->ptr()));
    }
  }
  return run_below({args.data(), call.positional, plan->keywords.ptr()});
}

void HeuristicsDispatcher::traverse(const Visitor& visit) const {
  plans_.for_each([&](const Plan& plan) { visit(plan.functions); });
}

}  // namespace kernlaunch
