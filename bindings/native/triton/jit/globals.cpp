#include "bindings/native/triton/jit/globals.h"

#include <algorithm>

namespace kernlaunch {
namespace {

constexpr int kMaxDepth = 64;

// True if the value cannot change while the snapshot holds.
bool watch_immutable(Snapshot& snapshot, PyObject* value, int depth = 0) {
  if (depth > kMaxDepth) return false;
  if (Py_IS_TYPE(value, as_type(triton_state.constexpr_class))) {
    const nb::object inner = snapshot.watch_object(value).get(names.value);
    return inner && watch_immutable(snapshot, inner.ptr(), depth + 1);
  }
  if (Py_IS_TYPE(value, as_type(triton_state.dtype_class))) {
    return snapshot.watch_object(value).get(names.name).is_valid();
  }
  if (PyTuple_CheckExact(value)) {
    return std::ranges::all_of(items_of(value), [&](PyObject* item) {
      return watch_immutable(snapshot, item, depth + 1);
    });
  }
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) ||
         PyFloat_CheckExact(value) || PyUnicode_CheckExact(value);
}

bool differs(nb::handle now, nb::handle then) {
  return !now || is_true(own(PyObject_RichCompare(now.ptr(), then.ptr(), Py_NE)));
}

bool is_pair(nb::handle object) {
  return PyTuple_CheckExact(object.ptr()) && PyTuple_GET_SIZE(object.ptr()) == 2;
}

}  // namespace

bool CapturedGlobals::read(Snapshot& snapshot, nb::handle used) {
  if (!PyDict_CheckExact(used.ptr())) return false;
  snapshot.watch_dict(used);
  for (const auto [key, value] : nb::borrow<nb::dict>(own(PyDict_Copy(used.ptr())))) {
    if (!is_pair(key) || !is_pair(value) || !PyDict_Check(PyTuple_GET_ITEM(value.ptr(), 1))) {
      return false;
    }
    entries_.push_back({key[0], value[1], value[0], {}});
  }
  for (Entry& entry : entries_) {
    const nb::object now = lookup(entry.scope, entry.key.ptr());
    // Keeping any other value would keep it alive after the global has been rebound.
    if (Snapshot trial; !now || !watch_immutable(trial, now.ptr())) continue;
    kept_.push_back(now);
    if (watch_immutable(snapshot, now.ptr()) &&
        watch_immutable(snapshot, entry.compiled_with.ptr()) &&
        !differs(now, entry.compiled_with)) {
      entry.seen = now;
      entry.locate();
    }
  }
  return true;
}

void CapturedGlobals::Entry::locate() {
  const nb::ft_object_guard guard(scope);
  PyObject* name = nullptr;
  for (Py_ssize_t next = position = 0; PyDict_Next(scope.ptr(), &next, &name, nullptr);
       position = next) {
    if (index_of({&name, 1}, key.ptr()) == 0) {
      key = nb::borrow(name);
      return;
    }
  }
}

bool CapturedGlobals::are_equal() {
  for (Entry& entry : entries_) {
    if (entry.is_identical()) continue;
    const nb::object now = lookup(entry.scope, entry.key.ptr());
    if (now && now.is(entry.seen)) {
      entry.locate();
    } else if (differs(now, entry.compiled_with)) {
      return false;
    }
  }
  return true;
}

void CapturedGlobals::traverse(const Visitor& visit) const {
  for (const Entry& entry : entries_) {
    visit(entry.scope);
    visit(entry.compiled_with);
    visit(entry.seen);
  }
  for (const nb::object& object : kept_) visit(object);
}

}  // namespace kernlaunch
