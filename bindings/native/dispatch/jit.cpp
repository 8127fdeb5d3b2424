// The warm path. Its rare cases are in jit_cold.cpp.
#include "bindings/native/dispatch/jit.h"

#include "bindings/native/dispatch/grid.h"
#include "bindings/native/dispatch/subscript.h"
#include "bindings/native/triton/host.h"

namespace kernlaunch {

nb::object JitDispatcher::dispatch(const Call& call, PyObject* subscript) {
  const Fallback outside = environment.check();
  if (!facts_.snapshot.holds()) [[unlikely]] {
    refresh();
  }
  if (subscript && !facts_.run_is_ours) return call_run_method(owner(), call, subscript);
  if (facts_.verdict != Fallback::None) return fall_back(facts_.verdict, call, subscript);
  if (outside != Fallback::None) return fall_back(outside, call, subscript);
  if (!facts_.globals->are_the_same() && !globals_hold()) {
    return fall_back(Fallback::ChangedGlobal, call, subscript);
  }

  const Place place = environment.place();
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
  KeyReader reader(table->ids, table->backend, attempt.context_device,
                   attempt.values.size() + binding->options.size());
  Variant* variant = nullptr;
  try {
    read_key(attempt, reader);
    variant = table->find(reader.key());
    if (!variant) [[unlikely]] {
      variant = learn(attempt, reader);
    }
  } catch (const std::exception&) {
    return fall_back_on_argument(attempt, reader.position());
  }
  if (!variant) return fall_back(Fallback::Argument, call, subscript);
  const Fallback reason = variant->snapshot.holds() ? variant->verdict : resolve(attempt, *variant);
  if (reason != Fallback::None) return fall_back(reason, call, subscript);
  return launch(attempt, *variant, reader);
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
nb::object JitDispatcher::launch(const Attempt& attempt, const Variant& variant,
                                 KeyReader& reader) {
  ++counters().fast_path;
  PyObject* grid =
      attempt.subscript ? attempt.subscript : attempt.call.args[attempt.binding.grid.value_or(0)];
  const Launchable& target = variant.target;
  Destination to{{}, attempt.place.stream, target.function};
  if (!target.launcher || !environment.hooks_idle() || host.verifier ||
      !read_plain_grid(grid, to.programs)) {
    return launch_after_python(attempt, variant, grid, reader);
  }
  nb::object kernel = nb::borrow(target.kernel);
  const nb::object launcher = nb::borrow(target.launcher_object);
  submit(attempt, variant, reader, to);
  return kernel;
}

void JitDispatcher::submit(const Attempt& attempt, const Variant& variant, KeyReader& reader,
                           const Destination& to) {
  const TritonLauncher& launcher = *variant.target.launcher;
  if (variant.takes_words && reader.has_words() && attempt.context_device != kNoDevice) {
    launcher.launch_words(to, reader.frame(), attempt.values);
  } else {
    launcher.launch(to, launcher.plan(), {}, attempt.values);
  }
}

// For a grid function, an unusual grid, a hook, a patched kernel or verify mode. Python runs here,
// and may change any argument or guard, so each is read again afterwards.
nb::object JitDispatcher::launch_after_python(const Attempt& attempt, const Variant& variant,
                                              PyObject* given_grid, KeyReader& reader) {
  const Nesting nesting;
  nb::object kernel = nb::borrow(variant.target.kernel);
  const std::uintptr_t generation = environment.generation();
  if (host.verifier) verify(attempt, kernel);

  nb::object grid = nb::borrow(given_grid);
  Objects values = attempt.values;
  nb::object edited;
  const bool is_function = PyCallable_Check(given_grid);
  if (is_function) {
    const LentDict meta(attempt.table.named.fill(values.data()));
    grid = call_back(given_grid, meta.ptr());
    if (!meta.unchanged()) {
      edited = own(PyDict_Values(meta.ptr()));
      values = items_of(edited.ptr());
    }
  }

  Destination to{{}, attempt.place.stream, nullptr};
  std::optional<GridItems> items;
  const bool is_plain = read_plain_grid(grid.ptr(), to.programs);
  if (!is_plain) to.programs = items.emplace(grid, name()).read(name());
  if (host.verifier) {
    host.verifier.attr("check_grid")(nb::handle(owner()), grid,
                                     nb::make_tuple(to.programs.x, to.programs.y, to.programs.z));
  }

  if (!environment.holds() || environment.generation() != generation || !environment.hooks_idle() ||
      !variant.snapshot.holds() || !kernel.is(variant.target.kernel) || !variant.target.launcher) {
    launch_as_triton_does(kernel, grid, items ? *items : GridItems(grid, name()),
                          nb::int_(reinterpret_cast<std::uintptr_t>(to.stream)), values);
    return kernel;
  }
  const nb::object launcher = nb::borrow(variant.target.launcher_object);
  to.function = variant.target.function;
  if (is_plain && !is_function) {
    submit(attempt, variant, reader, to);
  } else {
    variant.target.launcher->launch(to, variant.target.launcher->plan(), {}, values);
  }
  return kernel;
}

}  // namespace kernlaunch
