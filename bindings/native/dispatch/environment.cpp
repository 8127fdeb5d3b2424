#include "bindings/native/dispatch/environment.h"

#include <unistd.h>

#include <string_view>

#include "bindings/native/dispatch/world.h"
#include "bindings/native/triton/hooks.h"
#include "bindings/native/triton/host.h"
#include "bindings/native/values.h"

namespace kernlaunch {
namespace {

// Python's changes show in os.environ. A change from C moves the array, moves its end, or replaces
// the variable's own entry.
void watch_variable(Snapshot& snapshot, std::string_view prefix) {
  snapshot.watch_dict(world.environ_data);
  snapshot.watch_word(static_cast<const void*>(&environ));
  if (!environ) return;
  char** entry = environ;
  for (; *entry; ++entry) {
    if (std::string_view(*entry).starts_with(prefix) || !entry[1]) {
      snapshot.watch_word(static_cast<const void*>(entry));
    }
  }
  snapshot.watch_word(static_cast<const void*>(entry));
}

}  // namespace

void Environment::refresh() {
  // Built aside, since Python runs below and another thread may get here too.
  Environment next;
  Snapshot& snapshot = next.snapshot_;
  snapshot.watch_word(&world.generation);
  snapshot.watch_dict(world.jit_module);
  const nb::object knobs = lookup(world.jit_module, names.knobs);
  const nb::object drivers = lookup(world.jit_module, names.driver);
  const bool run_has_its_code =
      world.jit_run.is_none() ||
      snapshot.watch_word(static_cast<const void*>(
          &reinterpret_cast<PyFunctionObject*>(world.jit_run.ptr())->func_code)) ==
          reinterpret_cast<std::uintptr_t>(world.jit_run_code.ptr());
  if (run_has_its_code && drivers && knobs && PyModule_Check(knobs.ptr()) &&
      lookup(world.jit_module, names.compute_cache_key).is(world.our_compute_cache_key)) {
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
  const nb::object compilation_knobs = lookup(knobs, names.compilation);
  if (!runtime_knobs || !compilation_knobs) return Fallback::Patched;
  const WatchedObject runtime = snapshot.watch_object(runtime_knobs);
  const WatchedObject compilation = snapshot.watch_object(compilation_knobs);
  if (!runtime.get(names.add_stages_inspection_hook).is_none()) return Fallback::InspectionHook;

  runtime_knobs_ = runtime_knobs;
  const nb::object enter = runtime.get(names.launch_enter_hook);
  const nb::object exit = runtime.get(names.launch_exit_hook);
  hooks_idle_ =
      enter && exit && watch_idle_hook(snapshot, enter) && watch_idle_hook(snapshot, exit);

  const nb::object debug = runtime.get(names.debug);
  const nb::object mode = compilation.get(names.instrumentation_mode);
  if (!debug || !mode) return Fallback::Patched;
  nb::dict injected;
  injected[names.debug] = debug;
  injected[names.instrumentation_mode] = mode;
  if (world.injects_fpsan) {
    watch_variable(snapshot, "TRITON_FPSAN_HOMOMORPHIC_CASTS=");
    injected[names.fpsan_homomorphic_casts] =
        get_attr(compilation_knobs, names.fpsan_homomorphic_casts);
  }
  injected_ = injected;
  return Fallback::None;
}

Fallback Environment::read_driver(Snapshot& snapshot, nb::handle drivers) {
  const WatchedObject config = snapshot.watch_object(drivers);
  driver_ = config.get(names._active);
  if (!driver_ || !config.resolves_to(names.active, world.active_property)) {
    return Fallback::Patched;
  }
  if (driver_.is_none()) return Fallback::Compile;  // Triton has yet to make one.

  if (const nb::object utils = snapshot.watch_object(driver_).get(names.utils)) {
    if (Py_TYPE(utils.ptr())->tp_dictoffset) snapshot.watch_object(utils);
  }
  const nb::object route = world.describe_driver(driver_);
  if (route.is_none()) return Fallback::Patched;
  const std::string_view name = nb::cast<const char*>(route);
  // torch's C functions stand in for its Python ones only if they give the same answers.
  if (Place place{}; name == "torch" && torch_.find_functions() && ask_torch(place) &&
                     place == place_without_torch()) {
    route_ = Route::Torch;
  }
  if (name == "context") route_ = Route::Context;
  return Fallback::None;
}

Place Environment::place_without_torch() const {
  if (route_ == Route::Context) {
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
