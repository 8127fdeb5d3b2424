// The warm path. Its rare cases are in jit_cold.cpp.
#include "bindings/native/dispatch/jit.h"

#include "bindings/native/dispatch/grid.h"
#include "bindings/native/dispatch/observed.h"
#include "bindings/native/dispatch/subscript.h"
#include "bindings/native/triton/host.h"

namespace kernlaunch {

nb::object JitDispatcher::dispatch(const Call& call, PyObject* subscript) {
  const Fallback outside = environment().check();
  if (!facts_.snapshot.holds()) [[unlikely]] {
    refresh();
  }
  if (subscript && !facts_.run_is_ours) return call_run_method(owner(), call, subscript);
  if (facts_.verdict != Fallback::None) return fall_back(facts_.verdict, call, subscript);
  if (outside != Fallback::None) return fall_back(outside, call, subscript);
  if (!facts_.globals->are_the_same() && !globals_hold()) {
    return fall_back(Fallback::ChangedGlobal, call, subscript);
  }

  const Place place = environment().place();
  if (static_cast<std::size_t>(place.device) >= tables_.size() || !tables_[place.device]) {
    const Fallback reason = make_table(place.device);
    if (reason != Fallback::None) return fall_back(reason, call, subscript);
  }
  const Shared<VariantTable> table = tables_[place.device];
  const Shared<Binding> binding = table->binding_for(call);
  if (!binding || binding->grid.has_value() == !!subscript ||
      binding->warmup.has_value() == !!subscript) {
    return fall_back(Fallback::BadCall, call, subscript);
  }
  if (binding->warmup && call.args[*binding->warmup] != Py_False &&
      is_true(call.args[*binding->warmup])) {
    return fall_back(Fallback::Warmup, call, subscript);
  }

  ObjectBuffer buffer;
  nb::object rest;
  const Attempt attempt{
      call,  subscript,       *table, *binding, binding->gather(call, buffer, rest),
      place, context_device()};
  KeyReader reader(table->context, attempt.context_device,
                   attempt.values.size() + binding->options.size());
  try {
    read_key(attempt, reader);
  } catch (const std::exception&) {
    return fall_back_on_argument(attempt, reader.position());
  }
  Variant* variant = table->find(reader.key());
  Launchable target = variant ? variant->kernel.claim() : Launchable{};
  if (!target.kernel) [[unlikely]] {
    Fallback reason = Fallback::None;
    try {
      reason = resolve(attempt, reader, target);
    } catch (const std::exception&) {
      return fall_back_on_argument(attempt, reader.position());
    }
    if (reason != Fallback::None) return fall_back(reason, call, subscript);
    variant = table->find(reader.key());
  }
  return launch(attempt, *variant, target, reader);
}

void JitDispatcher::read_key(const Attempt& attempt, KeyReader& reader) const {
  reader.put_id(facts_.context_id);
  reader.put_id(attempt.binding.options_id);
  reader.read_arguments(attempt.table.parameters.rules.data(), attempt.values);
  for (const std::size_t index : attempt.binding.options)
    reader.read_option(attempt.call.args[index]);
  reader.finish();
}

// No user callback has run yet, and from here on there is no falling back.
nb::object JitDispatcher::launch(const Attempt& attempt, Variant& variant, Launchable& target,
                                 KeyReader& reader) {
  add(counters().fast_path);
  PyObject* grid =
      attempt.subscript ? attempt.subscript : attempt.call.args[attempt.binding.grid.value_or(0)];
  Destination to{{}, attempt.place.stream, target.function};
  if (!target.launcher || !environment().hooks_idle() || host.verifying ||
      !read_plain_grid(grid, to.programs)) {
    return launch_after_python(attempt, variant, target, grid, reader);
  }
  submit(attempt, target, reader, to);
  return std::move(target.kernel);
}

void JitDispatcher::submit(const Attempt& attempt, const Launchable& target, KeyReader& reader,
                           const Destination& to) {
  const TritonLauncher& launcher = *target.launcher;
  if (target.takes_words && reader.has_words() && attempt.context_device != kNoDevice) {
    launcher.launch_words(to, reader.frame(), attempt.values);
  } else {
    launcher.launch(to, launcher.plan(), {}, attempt.values);
  }
}

// For a grid function, an unusual grid, a hook, a patched kernel or verify mode. Python runs here,
// and may change any argument or guard, so each is read again afterwards.
nb::object JitDispatcher::launch_after_python(const Attempt& attempt, Variant& variant,
                                              const Launchable& target, PyObject* given_grid,
                                              KeyReader& reader) {
  const Nesting nesting;
  const nb::object& kernel = target.kernel;
  const std::uintptr_t generation = environment().generation();
  if (host.verifying) verify(attempt, kernel);

  nb::object grid = nb::borrow(given_grid);
  Objects values = attempt.values;
  nb::object edited;
  const bool is_function = PyCallable_Check(given_grid);
  if (is_function) {
    const NamedArguments& named =
        variant.named ? *variant.named : attempt.table.name_arguments(variant, values);
    const LentDict meta(named.fill(values.data()));
    grid = call_back(given_grid, meta.ptr());
    if (!meta.unchanged()) {
      edited = own(PyDict_Values(meta.ptr()));
      values = items_of(edited.ptr());
    }
  }

  Destination to{{}, attempt.place.stream, target.function};
  std::optional<GridItems> items;
  const bool is_plain = read_plain_grid(grid.ptr(), to.programs);
  if (!is_plain) to.programs = items.emplace(grid, name()).read(name());
  if (host.verifying) {
    host.verifier.attr("check_grid")(name().c_str(), grid,
                                     nb::make_tuple(to.programs.x, to.programs.y, to.programs.z));
  }

  const bool is_known = environment().holds() && environment().generation() == generation &&
                        target.launcher && variant.kernel.is_still(target);
  if (is_known && environment().hooks_idle()) {
    if (is_plain && !is_function) {
      submit(attempt, target, reader, to);
    } else {
      target.launcher->launch(to, target.launcher->plan(), {}, values);
    }
  } else if (!is_known || !launch_with_hooks(environment(), target, to, values)) {
    launch_as_triton_does(kernel, grid, items ? *items : GridItems(grid, name()),
                          nb::int_(reinterpret_cast<std::uintptr_t>(to.stream)), values);
  }
  return kernel;
}

}  // namespace kernlaunch
