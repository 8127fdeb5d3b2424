#include "bindings/native/triton/launch/hooks.h"

#include <utility>

#include "bindings/native/telemetry/profile.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

bool is_chain(nb::handle type) {
  return class_attr(as_type(type), names.__call__).is(triton_state.hook_chain_call);
}

// Null unless it is one of Triton's own chains, and keeps them in a list.
nb::object members_of(nb::handle hook) {
  if (!is_chain(hook.type())) return {};
  nb::object calls = get_attr(hook, names.calls);
  return PyList_CheckExact(calls.ptr()) ? std::move(calls) : nb::object();
}

}  // namespace

bool watch_idle_hook(Snapshot& snapshot, nb::handle hook) {
  if (hook.is_none()) return true;
  if (!is_chain(hook.type()) || !is_chain(snapshot.watch_class(hook))) return false;
  const nb::object calls = snapshot.watch_object(hook).get(names.calls);
  return calls && snapshot.watch_empty(calls);
}

void call_hook(nb::handle hook, nb::handle metadata) {
  const nb::object calls = members_of(hook);
  if (!calls) {
    call_back(hook, metadata);
    return;
  }
  // Go by index, as Python's own iterators do, since a hook may edit the list.
  const auto size = [&] { return PyList_GET_SIZE(calls.ptr()); };
  const int step = is_true(get_attr(hook, names.reversed)) ? -1 : 1;
  for (Py_ssize_t i = step < 0 ? size() - 1 : 0; i >= 0 && i < size(); i += step) {
    const nb::object call = nb::steal(PySequence_GetItem(calls.ptr(), i));
    if (!call) {  // Another thread has just shortened the list.
      PyErr_Clear();
      return;
    }
    call_back(call, metadata);
  }
}

bool IdleHook::look_again(PyObject* hook) {
  // Asked before anything is watched, so that a hook in use costs little.
  const nb::object calls = members_of(hook);
  if (!calls || PyList_GET_SIZE(calls.ptr()) != 0) return false;
  Snapshot snapshot;
  if (!watch_idle_hook(snapshot, hook)) return false;
  snapshot.seal();
  snapshot_ = std::move(snapshot);
  const nb::object previous = std::exchange(hook_, nb::borrow(hook));
  return true;
}

}  // namespace kernlaunch
