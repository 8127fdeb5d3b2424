// The warm path. Its rare cases are in jit_cold.cpp.
#include "bindings/native/triton/jit/jit.h"

#include "bindings/native/triton/jit/grid.h"
#include "bindings/native/triton/jit/observed.h"
#include "bindings/native/triton/jit/subscript.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {

nb::object JitDispatcher::dispatch(const Call& call, PyObject* subscript) {
  const Fallback outside = environment().check();
  if (!guards_.snapshot.holds()) [[unlikely]] {
    refresh();
  }
  if (subscript && !guards_.run_is_ours) return call_run_method(owner(), call, subscript);
  if (guards_.verdict != Fallback::None) return fall_back(guards_.verdict, call, subscript);
  if (outside != Fallback::None) return fall_back(outside, call, subscript);
  if (!guards_.globals->are_identical() && !globals_hold()) {
    return fall_back(Fallback::ChangedGlobal, call, subscript);
  }

  const DeviceStream current = environment().device_stream();
  if (static_cast<std::size_t>(current.device) >= tables_.size() || !tables_[current.device]) {
    const Fallback reason = make_table(current.device);
    if (reason != Fallback::None) return fall_back(reason, call, subscript);
  }
  const Shared<VariantTable> table = tables_[current.device];
  const Shared<Binding> binding = table->binding_for(call);
  // `run` needs both keywords, and kernel[grid] supplies both itself.
  const bool needs_keywords = subscript == nullptr;
  if (!binding || binding->grid.has_value() != needs_keywords ||
      binding->warmup.has_value() != needs_keywords) {
    return fall_back(Fallback::BadCall, call, subscript);
  }
  if (binding->warmup && call.args[*binding->warmup] != Py_False &&
      is_true(call.args[*binding->warmup])) {
    return fall_back(Fallback::Warmup, call, subscript);
  }

  ObjectBuffer buffer;
  nb::object rest;
  const BoundCall bound{
      call,    subscript,       *table, *binding, binding->gather(call, buffer, rest),
      current, context_device()};
  KeyReader reader(table->context, bound.context_device,
                   bound.values.size() + binding->options.size());
  try {
    read_key(bound, reader);
  } catch (const std::exception&) {
    return fall_back_on_argument(bound, reader.position());
  }
  Variant* variant = table->find(reader.key());
  Launchable target = variant ? variant->kernel.claim() : Launchable{};
  if (!target.kernel) [[unlikely]] {
    Fallback reason = Fallback::None;
    try {
      reason = resolve(bound, reader, target);
    } catch (const std::exception&) {
      return fall_back_on_argument(bound, reader.position());
    }
    if (reason != Fallback::None) return fall_back(reason, call, subscript);
    variant = table->find(reader.key());
  }
  return launch(bound, *variant, target, reader);
}

void JitDispatcher::read_key(const BoundCall& bound, KeyReader& reader) const {
  reader.put_id(guards_.context_id);
  reader.put_id(bound.binding.options_id);
  reader.read_arguments(bound.table.parameters.rules.data(), bound.values);
  for (const std::size_t index : bound.binding.options) reader.read_option(bound.call.args[index]);
  reader.finish();
}

// No user callback has run yet, and from here on there is no falling back.
nb::object JitDispatcher::launch(const BoundCall& bound, Variant& variant, Launchable& target,
                                 KeyReader& reader) {
  increment(settings().counters->fast_path);
  PyObject* grid =
      bound.subscript ? bound.subscript : bound.call.args[bound.binding.grid.value_or(0)];
  LeadingArgs to{{}, bound.current.stream, target.function};
  if (!target.launcher || !environment().hooks_idle() || triton_state.verifying ||
      !read_plain_grid(grid, to.programs)) {
    return launch_after_python(bound, variant, target, grid, reader);
  }
  submit(bound, target, reader, to);
  return std::move(target.kernel);
}

void JitDispatcher::submit(const BoundCall& bound, const Launchable& target, KeyReader& reader,
                           const LeadingArgs& to) {
  const TritonLauncher& launcher = *target.launcher;
  if (target.takes_key_frame && reader.is_packed() && bound.context_device != kNoDevice) {
    launcher.launch_packed(to, reader.frame(), bound.values);
  } else {
    launcher.launch(to, {}, bound.values);
  }
}

// For a grid function, an unusual grid, a hook, a patched kernel or verify mode. Python runs here,
// and may change any argument or guard, so each is read again afterwards.
nb::object JitDispatcher::launch_after_python(const BoundCall& bound, Variant& variant,
                                              const Launchable& target, PyObject* given_grid,
                                              KeyReader& reader) {
  const Nesting nesting;
  const nb::object& kernel = target.kernel;
  const std::uintptr_t generation = environment().generation();
  if (triton_state.verifying) verify(bound, kernel);

  nb::object grid = nb::borrow(given_grid);
  Objects values = bound.values;
  nb::object edited;
  if (PyCallable_Check(given_grid)) {
    const NamedArguments& named =
        variant.named ? *variant.named : bound.table.name_arguments(variant, values);
    const CallbackDict meta(named.fill(values.data()));
    grid = call_back(given_grid, meta.ptr());
    if (!meta.unchanged()) {
      edited = own(PyDict_Values(meta.ptr()));
      values = items_of(edited.ptr());
    }
  }

  const LeadingArgs to{read_any_grid(grid, name()), bound.current.stream, target.function};
  const bool is_current = environment().holds() && environment().generation() == generation &&
                          variant.kernel.is_still(target);
  // Verify mode checks the frame that an ordinary call would send.
  if (Grid unused; is_current && target.launcher && environment().hooks_idle() &&
                   read_plain_grid(given_grid, unused)) {
    submit(bound, target, reader, to);
  } else {
    finish_launch(environment(), target, is_current, grid, to, values);
  }
  return kernel;
}

}  // namespace kernlaunch
