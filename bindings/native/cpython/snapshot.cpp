#include "bindings/native/cpython/snapshot.h"

#include <algorithm>
#include <array>
#include <forward_list>
#include <utility>

#include "bindings/native/cpython/hash.h"

namespace kernlaunch {
namespace {

// __getattr__ is harmless, as it is asked only about attributes that are missing.
bool has_plain_attributes(nb::handle type) {
  return class_attr(as_type(type), names.__getattribute__)
      .is(class_attr(&PyBaseObject_Type, names.__getattribute__));
}

#if PY_VERSION_HEX < 0x030C0000

const std::uint64_t* change_count(PyObject* dict) {
  return &reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
}

#else

// Dicts share counters by address. A collision costs a second look, never a missed change.
std::uint64_t& counter_of(PyObject* dict) {
  static std::array<std::uint64_t, 1 << 14> counters{};
  return entry_for(counters, dict);
}

// As many as there have been at once.
std::forward_list<CallbackDictChanges>& callback_dicts() {
  return gil_or_thread_local<std::forward_list<CallbackDictChanges> >();
}

CallbackDictChanges* changes_of(PyObject* dict) {
  for (CallbackDictChanges& entry : callback_dicts()) {
    if (entry.dict == dict) return &entry;
  }
  return nullptr;
}

int on_change(PyDict_WatchEvent, PyObject* dict, PyObject*, PyObject*) {
  if (CallbackDictChanges* entry = changes_of(dict)) {
    ++entry->changes;
  } else {
    increment(counter_of(dict));
  }
  return 0;
}

int watcher = -1;

// Null when other libraries have taken all of CPython's watchers.
const std::uint64_t* change_count(PyObject* dict) {
  if (watcher < 0) return nullptr;
  checked(PyDict_Watch(watcher, dict));
  return &counter_of(dict);
}

#endif

// From 3.13 an object's attributes may live inside it, where a store can bypass dict watchers.
// popitem() moves them into the dict for good.
void detach_from_object([[maybe_unused]] nb::handle dict) {
#if PY_VERSION_HEX >= 0x030D0000
  const nb::object pop = dict.attr("popitem");
  const nb::str key("<kernlaunch>");
  const nb::ft_object_guard guard(dict);
  if (!reinterpret_cast<PyDictObject*>(dict.ptr())->ma_values) return;
  dict[key] = nb::none();
  pop();
#endif
}

}  // namespace

void start_watching_dicts() {
#if PY_VERSION_HEX >= 0x030C0000
  if (watcher < 0 && (watcher = PyDict_AddWatcher(on_change)) < 0) PyErr_Clear();
#endif
}

std::uintptr_t Snapshot::watch_word(const void* address) {
  if (!address) {
    provable_ = false;
    return 0;
  }
  const auto* word = static_cast<const AnyWord*>(address);
  const Expected seen{word, load(*word)};
  if (std::ranges::find(words_, seen) == words_.end()) words_.push_back(seen);
  return seen.value;
}

void Snapshot::expect(const void* address, nb::handle object) {
  if (watch_word(address) != reinterpret_cast<std::uintptr_t>(object.ptr())) provable_ = false;
}

void Snapshot::watch_dict(nb::handle dict) {
  // A change is announced before it is made, and the dict's lock is held for both.
  const nb::ft_object_guard guard(dict);
  watch_word(PyDict_Check(dict.ptr()) ? change_count(dict.ptr()) : nullptr);
}

bool Snapshot::watch_empty(nb::handle list) {
  return PyList_CheckExact(list.ptr()) &&
         watch_word(&reinterpret_cast<PyVarObject*>(list.ptr())->ob_size) == 0;
}

bool Snapshot::watch_code(nb::handle function, nb::handle code) {
  const auto* object = reinterpret_cast<PyFunctionObject*>(function.ptr());
  return watch_word(static_cast<const void*>(&object->func_code)) ==
         reinterpret_cast<std::uintptr_t>(code.ptr());
}

nb::object Snapshot::watch_class(nb::handle object) {
  nb::object type = nb::borrow(object.type());
  expect(static_cast<const void*>(&object.ptr()->ob_type), type);
  // The tag is the low half of a word. The rest is padding, or changes only with the tag.
  static_assert(offsetof(PyTypeObject, tp_finalize) - offsetof(PyTypeObject, tp_version_tag) == 8);
  version_tag(as_type(type));
  if (!static_cast<unsigned>(watch_word(&as_type(type)->tp_version_tag))) provable_ = false;
  return type;
}

WatchedObject Snapshot::watch_object(nb::handle object) {
  const nb::object dict = own(PyObject_GenericGetDict(object.ptr(), nullptr));
  detach_from_object(dict);
  const nb::object type = watch_class(object);
  expect(static_cast<const void*>(_PyObject_GetDictPtr(object.ptr())), dict);
  watch_dict(dict);
  return {type, dict};
}

nb::object WatchedObject::get(PyObject* name) const {
  nb::object on_class = class_attr(as_type(type), name);
  const bool computed = on_class && Py_TYPE(on_class.ptr())->tp_descr_get;
  if ((computed && Py_TYPE(on_class.ptr())->tp_descr_set) || !has_plain_attributes(type)) return {};
  if (nb::object on_object = lookup(dict, name)) return on_object;
  return computed ? nb::object() : std::move(on_class);
}

bool WatchedObject::resolves_to(PyObject* name, nb::handle descriptor) const {
  return has_plain_attributes(type) && class_attr(as_type(type), name).is(descriptor) &&
         !lookup(dict, name);
}

CallbackDict::CallbackDict(nb::object dict)
    : dict_(std::move(dict)), changes_(change_count(dict_.ptr())) {
#if PY_VERSION_HEX >= 0x030C0000
  own_changes_ = changes_of(nullptr);
  if (!own_changes_) own_changes_ = &callback_dicts().emplace_front();
  own_changes_->dict = ptr();
#endif
  if (changes_) expected_ = count();
}

CallbackDict::~CallbackDict() {
#if PY_VERSION_HEX >= 0x030C0000
  own_changes_->dict = nullptr;
  // A snapshot may be watching one that was kept.
  if (changes_ && !is_kept()) PyDict_Unwatch(watcher, dict_.ptr());
#endif
}

bool CallbackDict::is_kept() const {
#ifdef Py_GIL_DISABLED
  return !PyUnstable_Object_IsUniquelyReferenced(ptr());
#else
  return Py_REFCNT(ptr()) != 1;
#endif
}

void CallbackDict::set(PyObject* key, PyObject* value) {
  checked(PyDict_SetItem(dict_.ptr(), key, value));
  if (changes_) expected_ = count();
}

}  // namespace kernlaunch
