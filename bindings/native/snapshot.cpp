#include "bindings/native/snapshot.h"

#include <array>

namespace kernlaunch {
namespace {

#if PY_VERSION_HEX < 0x030C0000

const void* change_count(PyObject* dict) {
  return &reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
}

#else

// Dicts share counters by address. A collision costs a second look, never a missed change.
std::uintptr_t& counter_of(PyObject* dict) {
  static std::array<std::uintptr_t, 1 << 14> counters{};
  return counters[(reinterpret_cast<std::uintptr_t>(dict) * 0x9e3779b97f4a7c15) >> 50];
}

int on_change(PyDict_WatchEvent, PyObject* dict, PyObject*, PyObject*) {
  ++counter_of(dict);
  return 0;
}

// Null when other libraries have taken all of CPython's watchers.
const void* change_count(PyObject* dict) {
  static const int watcher = PyDict_AddWatcher(on_change);
  if (watcher >= 0 && PyDict_Watch(watcher, dict) == 0) return &counter_of(dict);
  PyErr_Clear();
  return nullptr;
}

#endif

// From 3.13 an object's attributes may live inside it, where a store can bypass dict watchers.
// popitem() moves them into the dict for good.
void detach_from_object([[maybe_unused]] nb::handle dict) {
#if PY_VERSION_HEX >= 0x030D0000
  if (!reinterpret_cast<PyDictObject*>(dict.ptr())->ma_values) return;
  dict["<kernlaunch>"] = nb::none();
  dict.attr("popitem")();
#endif
}

}  // namespace

void Snapshot::watch_word(const void* address) {
  if (!address) {
    provable_ = false;
    return;
  }
  const auto* word = static_cast<const AnyWord*>(address);
  words_.push_back({word, *word});
}

void Snapshot::watch_dict(nb::handle dict) {
  watch_word(PyDict_Check(dict.ptr()) ? change_count(dict.ptr()) : nullptr);
}

void Snapshot::watch_type(PyTypeObject* type) {
  const unsigned tag = version_tag(type);
  provable_ = provable_ && tag != 0;
  tags_.push_back({&type->tp_version_tag, tag});
}

void Snapshot::watch_length(nb::handle list) {
  watch_word(PyList_CheckExact(list.ptr()) ? &reinterpret_cast<PyVarObject*>(list.ptr())->ob_size
                                           : nullptr);
}

void Snapshot::watch_items(nb::handle list) {
  if (PyTuple_CheckExact(list.ptr())) return;
  watch_length(list);
  if (!provable_) return;
  watch_word(&reinterpret_cast<PyListObject*>(list.ptr())->ob_item);
  for (PyObject* const& item : items_of(list.ptr())) watch_word(&item);
}

nb::handle Snapshot::watch_object(nb::handle object) {
  const nb::handle dict = own(PyObject_GenericGetDict(object.ptr(), nullptr));  // The object owns it.
  detach_from_object(dict);
  watch_word(&object.ptr()->ob_type);
  watch_type(Py_TYPE(object.ptr()));
  watch_word(_PyObject_GetDictPtr(object.ptr()));
  watch_dict(dict);
  return dict;
}

void Snapshot::forgive() {
  for (auto& word : words_) word.value = *word.address;
}

}  // namespace kernlaunch
