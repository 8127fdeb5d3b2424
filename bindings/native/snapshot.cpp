#include "bindings/native/snapshot.h"

#include <array>
#include <utility>

namespace kernlaunch {
namespace {

LentDict* loans = nullptr;  // A list through the stacks of the threads that hold them.

// __getattr__ is harmless, as it is asked only about attributes that are missing.
bool has_plain_attributes(PyTypeObject* type) {
  return _PyType_Lookup(type, names.__getattribute__) ==
         _PyType_Lookup(&PyBaseObject_Type, names.__getattribute__);
}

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
  if (!LentDict::note_change(dict)) ++counter_of(dict);
  return 0;
}

int watcher() {
  static const int id = PyDict_AddWatcher(on_change);
  return id;
}

// Null when other libraries have taken all of CPython's watchers.
const void* change_count(PyObject* dict) {
  if (watcher() >= 0 && PyDict_Watch(watcher(), dict) == 0) return &counter_of(dict);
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
  // The tag is half a word, and the rest is padding.
  static_assert(offsetof(PyTypeObject, tp_finalize) - offsetof(PyTypeObject, tp_version_tag) == 8);
  watch_word(version_tag(type) ? &type->tp_version_tag : nullptr);
}

void Snapshot::watch_length(nb::handle list) {
  watch_word(PyList_CheckExact(list.ptr()) ? &reinterpret_cast<PyVarObject*>(list.ptr())->ob_size
                                           : nullptr);
}

WatchedObject Snapshot::watch_object(nb::handle object) {
  const nb::object dict = own(PyObject_GenericGetDict(object.ptr(), nullptr));
  detach_from_object(dict);
  watch_word(static_cast<const void*>(&object.ptr()->ob_type));
  watch_type(Py_TYPE(object.ptr()));
  watch_word(static_cast<const void*>(_PyObject_GetDictPtr(object.ptr())));
  watch_dict(dict);
  return {Py_TYPE(object.ptr()), dict};
}

PyObject* WatchedObject::get(PyObject* name) const {
  PyObject* on_class = _PyType_Lookup(type, name);
  const bool computed = on_class && Py_TYPE(on_class)->tp_descr_get;
  if (computed && Py_TYPE(on_class)->tp_descr_set) return nullptr;
  if (!has_plain_attributes(type)) return nullptr;
  if (PyObject* on_object = lookup(dict, name)) return on_object;
  return computed ? nullptr : on_class;
}

bool WatchedObject::resolves_to(PyObject* name, nb::handle descriptor) const {
  return has_plain_attributes(type) && _PyType_Lookup(type, name) == descriptor.ptr() &&
         !lookup(dict, name);
}

LentDict::LentDict(nb::object dict) : dict_(std::move(dict)) {
  changes_ = static_cast<const std::uint64_t*>(change_count(dict_.ptr()));
#if PY_VERSION_HEX >= 0x030C0000
  // A count of its own, or each loan would disturb whichever snapshots share its counter.
  if (changes_) changes_ = &own_count_;
  next_ = std::exchange(loans, this);
#endif
  if (changes_) expected_ = *changes_;
}

LentDict::~LentDict() {
#if PY_VERSION_HEX >= 0x030C0000
  LentDict** link = &loans;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  if (changes_) PyDict_Unwatch(watcher(), dict_.ptr());
#endif
}

void LentDict::set(PyObject* key, PyObject* value) {
  checked(PyDict_SetItem(dict_.ptr(), key, value));
  if (changes_) expected_ = *changes_;
}

bool LentDict::note_change(PyObject* dict) {
  LentDict* loan = loans;
  while (loan && loan->ptr() != dict) loan = loan->next_;
  if (loan) ++loan->own_count_;
  return loan != nullptr;
}

}  // namespace kernlaunch
