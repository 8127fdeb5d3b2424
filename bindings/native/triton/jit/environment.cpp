#include "bindings/native/triton/jit/environment.h"

#include "bindings/native/convert/values.h"
#include "bindings/native/triton/launch/hooks.h"

namespace kernlaunch {

void Environment::refresh() {
  // Built aside, since Python runs below and another thread may get here too.
  Environment next;
  Snapshot& snapshot = next.snapshot_;
  const nb::handle globals = triton_state.jit_globals;
  snapshot.watch_word(&triton_state.generation);
  snapshot.watch_dict(globals);
  const nb::object knobs = lookup(globals, names.knobs);
  const nb::object drivers = lookup(globals, names.driver);
  const bool run_has_its_code =
      triton_state.jit_run.is_none() ||
      snapshot.watch_code(triton_state.jit_run, triton_state.jit_run_code);
  if (run_has_its_code && drivers && knobs && PyModule_Check(knobs.ptr()) &&
      lookup(globals, names.compute_cache_key).is(triton_state.our_compute_cache_key)) {
    next.verdict_ = next.read_knobs(snapshot, PyModule_GetDict(knobs.ptr()));
    if (next.verdict_ == Fallback::None) next.verdict_ = next.read_driver(snapshot, drivers);
  }
  snapshot.seal();
  next.generation_ = generation_ + 1;
  std::swap(*this, next);
}

Fallback Environment::read_knobs(Snapshot& snapshot, nb::handle knobs) {
  snapshot.watch_dict(knobs);
  const nb::object runtime_knobs = lookup(knobs, names.runtime);
  if (!runtime_knobs) return Fallback::Patched;
  const WatchedObject runtime = snapshot.watch_object(runtime_knobs);
  if (!runtime.get(names.add_stages_inspection_hook).is_none()) return Fallback::InspectionHook;

  const nb::object enter = runtime.get(names.launch_enter_hook);
  const nb::object exit = runtime.get(names.launch_exit_hook);
  hooks_idle_ =
      enter && exit && watch_idle_hook(snapshot, enter) && watch_idle_hook(snapshot, exit);
  return read_injected(snapshot, knobs) ? Fallback::None : Fallback::Patched;
}

bool Environment::read_injected(Snapshot& snapshot, nb::handle knobs) {
  nb::dict injected;
  for (const nb::handle option : triton_state.injected_options) {
    const nb::object name = get_attr(option, names.name);
    const nb::object group = lookup(knobs, option.attr("group").ptr());
    if (!group) return false;
    nb::object value = snapshot.watch_object(group).get(name.ptr());
    if (const nb::object mode = option.attr("environment_mode"); !mode.is_none()) {
      // C code can change a variable unseen, so where it decides the kernel it is read on each
      // call.
      snapshot.watch_dict(triton_state.environ_data);
      if (nb::str(injected[names.instrumentation_mode]).attr("__contains__")(mode).is(Py_True))
        snapshot.give_up();
      value = get_attr(group, name.ptr());
    }
    if (!value) return false;
    injected[name] = value;
  }
  injected_ = injected;
  return true;
}

Fallback Environment::read_driver(Snapshot& snapshot, nb::handle drivers) {
  const WatchedObject config = snapshot.watch_object(drivers);
  driver_ = config.get(names._active);
  if (!driver_ || !config.resolves_to(names.active, triton_state.active_property))
    return Fallback::Patched;
  if (driver_.is_none()) return Fallback::Compile;  // Triton has yet to make one.

  const nb::object utils = snapshot.watch_object(driver_).get(names.utils);
  if (utils && has_dict(utils)) snapshot.watch_object(utils);
  const nb::object described = triton_state.device_lookup(driver_);
  if (described.is_none()) return Fallback::Patched;
  // torch's C functions stand in for its Python ones only if they give the same answers.
  const auto wanted = nb::cast<DeviceLookup>(described);
  if (DeviceStream torch{};
      wanted != DeviceLookup::Torch ||
      (TorchStreams::find() && TorchStreams::current(torch) && torch == ask_triton())) {
    lookup_ = wanted;
  }
  return Fallback::None;
}

DeviceStream Environment::ask_triton() const {
  if (lookup_ == DeviceLookup::Context) {
    const int device = attach_context();
    use_device(device);
    return {device, nullptr};
  }
  const nb::object active = driver_;
  const nb::object device = get_attr(active, names.get_current_device)();
  const nb::object stream = get_attr(active, names.get_current_stream)(device);
  return {nb::cast<int>(device), read_handle<CUstream>(stream.ptr())};
}

}  // namespace kernlaunch
