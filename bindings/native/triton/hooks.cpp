#include "bindings/native/triton/hooks.h"

#include <utility>

#include "bindings/native/triton/host.h"

namespace kernlaunch {
namespace {

// Asked before anything is watched, so that a hook in use costs little.
bool is_empty_chain(nb::handle hook) {
  if (!hook.type().is(host.hook_chain_class)) return false;
  const nb::object calls = get_attr(hook, names.calls);
  return PyList_CheckExact(calls.ptr()) && PyList_GET_SIZE(calls.ptr()) == 0;
}

}  // namespace

bool watch_idle_hook(Snapshot& snapshot, nb::handle hook) {
  if (hook.is_none()) return true;
  if (!hook.type().is(host.hook_chain_class)) return false;
  const nb::object calls = snapshot.watch_object(hook).get(names.calls);
  return calls && snapshot.watch_empty(calls);
}

bool IdleHook::look_again(PyObject* hook) {
  Snapshot snapshot;
  if (!is_empty_chain(hook) || !watch_idle_hook(snapshot, hook)) return false;
  snapshot.seal();
  snapshot_ = std::move(snapshot);
  const nb::object previous = std::exchange(hook_, nb::borrow(hook));
  return true;
}

}  // namespace kernlaunch
