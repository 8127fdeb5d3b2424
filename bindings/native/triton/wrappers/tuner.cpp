#include "bindings/native/cpython/errors.h"
#include "bindings/native/torch/tensor_reader.h"
#include "bindings/native/triton/state.h"
#include "bindings/native/triton/wrappers/wrappers.h"

namespace kernlaunch {
namespace {

constexpr std::size_t kMaxChoices = 64;

// str(value.dtype), or null for a value that has none.
nb::object dtype_text(PyObject* value) {
  if (PyLong_CheckExact(value) || value == Py_None || PyBool_Check(value) ||
      PyFloat_CheckExact(value)) {
    return {};
  }
  if (PyObject* text = tensor_reader().dtype_name(value)) return nb::borrow(text);
  const nb::object dtype = find_attr(value, names.dtype);
  return dtype ? own(PyObject_Str(dtype.ptr())) : nb::object();
}

}  // namespace

TunerDispatcher::Plan::Plan(const Call& call, nb::handle arg_names, nb::handle keys)
    : parameters(arg_names), key_names(keys), named(call, parameters.items()) {
  std::vector<PyObject*> passed_names;
  for (const auto [name, index, preset] : named.items()) {
    if (index_of(parameters.items(), name) < 0) continue;
    passed_names.push_back(name);
    passed.push_back(index);
  }
  for (PyObject* name : key_names.items()) {
    if (const std::ptrdiff_t at = index_of(passed_names, name); at >= 0)
      keyed.push_back(passed[at]);
  }
}

nb::object TunerDispatcher::run(const Call& call) {
  if (settings().skipped) return fall_back(Fallback::Skipped, triton_state.tuner_run, call);
  const nb::object arg_names = get_attr(owner(), names.arg_names);
  if (!NameList::is_list(arg_names) ||
      !triton_state.tuner_run_code.is(PyFunction_GET_CODE(triton_state.tuner_run.ptr()))) {
    return fall_back(Fallback::Patched, triton_state.tune_with_lock, call);
  }
  const nb::object configs = get_attr(owner(), names.configs);
  const bool has_choice = nb::len(configs) > 1;
  nb::object keys = has_choice ? get_attr(owner(), names.keys) : nb::tuple();
  if (!NameList::is_list(keys)) keys = own(PySequence_Tuple(keys.ptr()));

  const Shared<Plan> plan = plan_for(plans_, call, arg_names, keys);
  if (!plan->named.is_valid())
    return fall_back(Fallback::BadCall, triton_state.tune_with_lock, call);
  const nb::object config = has_choice ? cached_config(*plan, call) : nb::object(configs[0]);
  if (!config) return fall_back(Fallback::Autotune, triton_state.tune_with_lock, call);

  // Triton's `run` ends by clearing `nargs`, which frees the arguments of an earlier call that
  // raised.
  if (!find_attr(owner(), names.nargs).is_none()) [[unlikely]] {
    triton_state.clear_nargs(nb::handle(owner()));
  }
  return run_with(*plan, call, config);
}

nb::object TunerDispatcher::run_with(Plan& plan, const Call& call, nb::handle config) const {
  if (triton_state.verifying) {
    triton_state.verifier.attr("check_config")(nb::handle(owner()), call.positional_tuple(),
                                               call.keyword_dict(), config);
  }
  // Without a GIL, storing an attribute takes the object's lock.
  if (!kFreeThreaded || !find_attr(owner(), names.best_config).is(config)) {
    checked(PyObject_SetAttr(owner(), names.best_config, config.ptr()));
  }
  if (const nb::object hook = get_attr(config, names.pre_hook); !hook.is_none()) {
    run_pre_hook(plan, call, config, hook);
  }

  const Choice& choice = choice_for(plan, call, config);
  const nb::object keywords = choice.keywords;
  const nb::object added = choice.values;
  ObjectBuffer args(call.positional + PyTuple_GET_SIZE(keywords.ptr()));
  std::ranges::copy(items_of(added.ptr()), std::ranges::copy(call.values(), args.data()).out);
  return run_below({args.data(), call.positional, keywords.ptr()});
}

// Builds Triton's own key and asks Triton's own cache, so that edits to either need no guard.
nb::object TunerDispatcher::cached_config(const Plan& plan, const Call& call) {
  OwnedObjects parts(plan.keyed.size() + plan.passed.size());
  for (const std::size_t index : plan.keyed) parts.add(nb::borrow(call.args[index]));
  for (const std::size_t index : plan.passed) {
    if (nb::object text = dtype_text(call.args[index])) parts.add(std::move(text));
  }
  const nb::object key = parts.into_tuple();
  const nb::object cache = get_attr(owner(), names.cache);
  if (!PyDict_CheckExact(cache.ptr())) {
    return checked(PySequence_Contains(cache.ptr(), key.ptr())) ? nb::object(cache[key])
                                                                : nb::object();
  }
  if (kFreeThreaded && !(cache.is(shared_cache_) && shared_keys_.holds())) share_keys(cache);
  return lookup(cache, key.ptr());
}

// CPython takes the dict's lock to compare a key that another thread has made, unless it is shared.
void TunerDispatcher::share_keys(nb::handle cache) {
  shared_cache_ = cache;
  shared_keys_ = {};
  shared_keys_.watch_dict(cache);
  shared_keys_.seal();
  const nb::object keys = own(PyDict_Keys(cache.ptr()));
  std::ranges::for_each(items_of(keys.ptr()), share_between_threads);
}

void TunerDispatcher::run_pre_hook(const Plan& plan, const Call& call, nb::handle config,
                                   nb::handle hook) const {
  const nb::object arguments = plan.named.fill(call.args);
  checked(PyDict_Update(arguments.ptr(), get_attr(config, names.all_kwargs)().ptr()));
  call_back(hook, arguments);
}

const TunerDispatcher::Choice& TunerDispatcher::choice_for(Plan& plan, const Call& call,
                                                           nb::handle config) const {
  const auto is_it = [&](const Choice& choice) {
    return choice.weak_config && refers_to(choice.weak_config, config.ptr());
  };
  const auto known = std::ranges::find_if(plan.choices, is_it);
  if (known != plan.choices.end() && known->snapshot.holds()) [[likely]] {
    return *known;
  }

  Choice choice;
  if (can_attach_to(config.ptr())) {
    choice.weak_config = own(PyWeakref_NewRef(config.ptr(), nullptr));
    // Only stock's all_kwargs() is known to depend on these and nothing else.
    const WatchedObject watched = choice.snapshot.watch_object(config);
    const nb::object kwargs = watched.get(names.kwargs);
    if (kwargs && PyDict_CheckExact(kwargs.ptr()) && watched.type.is(triton_state.config_class) &&
        watched.resolves_to(names.all_kwargs, triton_state.all_kwargs)) {
      choice.snapshot.watch_dict(kwargs);
      choice.snapshot.seal();
    }
  }
  nb::dict added;
  checked(PyDict_Update(added.ptr(), get_attr(config, names.all_kwargs)().ptr()));
  const nb::list added_names = added.keys();
  for (PyObject* keyword : items_of(added_names.ptr())) {
    if (!PyUnicode_Check(keyword)) refuse(PyExc_TypeError, name(), ": keywords must be strings");
    if (index_of(call.names(), keyword) >= 0) {
      refuse(PyExc_TypeError, name(), ": got multiple values for keyword argument '",
             text_of(keyword), "', from the call and from the autotuner's config");
    }
  }
  choice.keywords = merge_names(call.names(), items_of(added_names.ptr()));
  choice.values = added.values();

  // Dropping an old choice may run Python, which must not happen while the caller uses the new one.
  const auto is_stale = [&](const Choice& old) {
    return !old.weak_config || is_it(old) || refers_to(old.weak_config, Py_None);
  };
  while (true) {
    auto stale = std::ranges::find_if(plan.choices, is_stale);
    if (stale == plan.choices.end() && plan.choices.size() < kMaxChoices) break;
    if (stale == plan.choices.end()) stale = plan.choices.begin();
    const Choice dropped = std::move(*stale);
    plan.choices.erase(stale);
  }
  return plan.choices.emplace_back(std::move(choice));
}

void TunerDispatcher::traverse(const Visitor& visit) const {
  plans_.for_each([&](const Plan& plan) {
    for (const Choice& choice : plan.choices) visit(choice.values);
  });
}

}  // namespace kernlaunch
