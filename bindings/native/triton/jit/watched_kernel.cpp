#include "bindings/native/triton/jit/watched_kernel.h"

#include <algorithm>

#include "bindings/native/convert/values.h"
#include "bindings/native/triton/launch/launcher_object.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

bool is_small_int_triple(PyObject* object) {
  std::int64_t unused = 0;
  return object && PyTuple_CheckExact(object) && PyTuple_GET_SIZE(object) == 3 &&
         std::ranges::all_of(items_of(object),
                             [&](auto* item) { return read_small_int(item, unused); });
}

}  // namespace

Launchable Launchable::watch(Snapshot& snapshot, nb::handle kernel) {
  const WatchedObject watched = snapshot.watch_object(kernel);
  const nb::object run = watched.get(names._run);
  const nb::object function = watched.get(names.function);
  const nb::object packed = watched.get(names.packed_metadata);
  const nb::object module = watched.get(names.module);  // None once it has been unloaded
  const bool is_plain = module && !module.is_none() && run && function &&
                        PyLong_CheckExact(function.ptr()) && is_small_int_triple(packed.ptr()) &&
                        watched.resolves_to(names.run, triton_state.run_property) &&
                        watched.resolves_to(names._init_handles, triton_state.init_handles) &&
                        watched.resolves_to(names.launch_metadata, triton_state.launch_metadata);
  const TritonLauncher* launcher = is_plain ? watch_launcher(snapshot, run) : nullptr;
  if (!launcher || launcher->options_for(packed.ptr()) != launcher->plan().options()) {
    return {nb::borrow(kernel)};
  }
  return {nb::borrow(kernel), run, launcher, read_handle<CUfunction>(function.ptr())};
}

WatchedKernel::WatchedKernel(Snapshot snapshot, const Launchable& target)
    : snapshot_(std::move(snapshot)),
      kernel_(target.kernel),
      launcher_object_(target.launcher_object),
      launcher_(target.launcher),
      function_(target.function),
      takes_key_frame_(target.takes_key_frame) {
  snapshot_.seal();
  for (const nb::handle object : {kernel_, launcher_object_}) {
    if (object) share_between_threads(object.ptr());
  }
}

}  // namespace kernlaunch
