#include "bindings/native/triton/hooks.h"

#include <utility>

#include "bindings/native/profile.h"
#include "bindings/native/triton/host.h"

namespace kernlaunch {
namespace {

bool is_chain(nb::handle type) {
  return class_attr(as_type(type), names.__call__).is(host.hook_chain_call);
}

// Asked before anything is watched, so that a hook in use costs little.
bool is_empty_chain(nb::handle hook) {
  if (!is_chain(hook.type())) return false;
  const nb::object calls = get_attr(hook, names.calls);
  return PyList_CheckExact(calls.ptr()) && PyList_GET_SIZE(calls.ptr()) == 0;
}

}  // namespace

bool watch_idle_hook(Snapshot& snapshot, nb::handle hook) {
  if (hook.is_none()) return true;
  if (!is_chain(hook.type()) || !is_chain(snapshot.watch_class(hook))) return false;
  const nb::object calls = snapshot.watch_object(hook).get(names.calls);
  return calls && snapshot.watch_empty(calls);
}

void call_hook(nb::handle hook, nb::handle metadata) {
  if (!is_chain(hook.type())) {
    call_back(hook, metadata);
    return;
  }
  nb::object calls = get_attr(hook, names.calls);
  if (is_true(get_attr(hook, names.reversed))) {
    calls = nb::handle(reinterpret_cast<PyObject*>(&PyReversed_Type))(calls);
  }
  for (const nb::handle call : calls) call_back(call, metadata);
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
