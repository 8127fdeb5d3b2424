// The few pieces of CPython that every hot path uses.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>
#include <string>

#include "bindings/native/cpython/threads.h"

namespace kernlaunch {

namespace nb = nanobind;

using Objects = std::span<PyObject* const>;

// Attribute names and other strings, interned once.
// clang-format off
#define KERNLAUNCH_NAMES(X)                                                                       \
  X(active) X(_active) X(add_stages_inspection_hook) X(all_kwargs) X(_allocator) X(arg_names)     \
  X(base) X(best_config) X(block_shape) X(cache) X(cache_key) X(__call__) X(calls)                \
  X(compute_cache_key) X(configs) X(cuda) X(__cuda_array_interface__) X(__cuda_stream__)          \
  X(cuda_stream) X(data) X(data_ptr) X(debug) X(device_caches) X(__dlpack__)                      \
  X(__dlpack_device__) X(driver) X(dtype) X(element_strides) X(_fields) X(fn) X(function) X(get)  \
  X(get_current_device) X(get_current_stream) X(__getattribute__) X(__getitem__) X(grid) X(hash)  \
  X(_init_handles) X(_initialized) X(instrumentation_mode) X(_kernlaunch) X(keys) X(knobs)        \
  X(kwargs) X(launch_enter_hook) X(launch_exit_hook) X(launch_metadata) X(LazyDict) X(module)     \
  X(__name__) X(name) X(nan) X(nargs) X(packed_metadata) X(padding) X(pixel_box_lower_corner)     \
  X(pixel_box_upper_corner) X(pre_hook) X(pre_run_hooks) X(ptr) X(reversed) X(round_f32_to_tf32)  \
  X(_run) X(run) X(runtime) X(shape) X(src) X(stream) X(strides)                                  \
  X(supports_native_tensor_specialization) X(torch) X(__torch_function__) X(used_global_vals)     \
  X(utils) X(value) X(values) X(warmup) X(zero)
// clang-format on

struct Names {  // NOLINTBEGIN(bugprone-reserved-identifier)
#define KERNLAUNCH_DECLARE(name) PyObject* name = nullptr;
  KERNLAUNCH_NAMES(KERNLAUNCH_DECLARE)
#undef KERNLAUNCH_DECLARE
};  // NOLINTEND(bugprone-reserved-identifier)
inline Names names;

void intern_names();

// Takes the result of a C API call that returns a new reference, or throws its error.
inline nb::object own(PyObject* result) {
  if (!result) nb::raise_python_error();
  return nb::steal(result);
}

inline int checked(int status) {
  if (status < 0) nb::raise_python_error();
  return status;
}

inline nb::object get_attr(nb::handle object, PyObject* name) {
  return own(PyObject_GetAttr(object.ptr(), name));
}

// Null where the object has no such attribute.
inline nb::object find_attr(nb::handle object, PyObject* name) {
  PyObject* result = nullptr;
#if PY_VERSION_HEX >= 0x030D0000
  checked(PyObject_GetOptionalAttr(object.ptr(), name, &result));
#else
  checked(_PyObject_LookupAttr(object.ptr(), name, &result));
#endif
  return nb::steal(result);
}

inline PyTypeObject* as_type(nb::handle object) {
  return reinterpret_cast<PyTypeObject*>(object.ptr());
}

inline bool is_true(nb::handle object) {
  return object.ptr() == Py_True ||
         (object.ptr() != Py_False && checked(PyObject_IsTrue(object.ptr())));
}

// Null where the dict has no such key.
inline nb::object lookup(nb::handle dict, PyObject* key) {
#if PY_VERSION_HEX >= 0x030D0000
  PyObject* value = nullptr;
  checked(PyDict_GetItemRef(dict.ptr(), key, &value));
  return nb::steal(value);
#else
  PyObject* value = PyDict_GetItemWithError(dict.ptr(), key);
  if (!value && PyErr_Occurred()) nb::raise_python_error();
  return nb::borrow(value);
#endif
}

// What the class or a base has under `name`, with no descriptor called. Null if none has it.
inline nb::object class_attr(PyTypeObject* type, PyObject* name) {
#if PY_VERSION_HEX >= 0x030D0000
  return nb::steal(_PyType_LookupRef(type, name));
#else
  return nb::borrow(_PyType_Lookup(type, name));
#endif
}

// For a tuple, or a list that no other thread has. Any other list goes through snapshot_items()
// first.
inline Objects items_of(PyObject* tuple_or_list) {
  return {PySequence_Fast_ITEMS(tuple_or_list), static_cast<std::size_t>(Py_SIZE(tuple_or_list))};
}

// A tuple or list with the same items, which stay put until this thread next runs Python.
#ifdef Py_GIL_DISABLED
nb::object snapshot_items(nb::handle tuple_or_list);
#else
inline nb::handle snapshot_items(nb::handle tuple_or_list) { return tuple_or_list; }
#endif

nb::object tuple_of(Objects items);

// Reads an exact int of one digit, which always fits 32 bits, without a call.
inline bool read_small_int(PyObject* object, std::int64_t& value) {
  if (!PyLong_CheckExact(object)) return false;
  auto* number = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030C0000
  if (!PyUnstable_Long_IsCompact(number)) return false;
  value = PyUnstable_Long_CompactValue(number);
#else
  const Py_ssize_t size = Py_SIZE(object);
  if (size < -1 || size > 1) return false;
  value = size * static_cast<std::int64_t>(number->ob_digit[0]);
#endif
  return true;
}

// False once the referent has died, even if `object` now has its address. It is None from then on.
inline bool refers_to(nb::handle weak_reference, PyObject* object) {
#if PY_VERSION_HEX >= 0x030D0000
  // PyWeakref_GetRef shows in a launch's time, and without the GIL takes a lock that threads share.
  return load(reinterpret_cast<PyWeakReference*>(weak_reference.ptr())->wr_object) == object;
#else
  return PyWeakref_GET_OBJECT(weak_reference.ptr()) == object;
#endif
}

inline bool has_dict(nb::handle object) { return Py_TYPE(object.ptr())->tp_dictoffset != 0; }

inline bool takes_weak_references(nb::handle object) {
  return Py_TYPE(object.ptr())->tp_weaklistoffset != 0;
}

// The tag that CPython withdraws whenever the type or a base changes, or 0 if it has none to give.
unsigned version_tag(PyTypeObject* type);

// str(object) as UTF-8. A lone surrogate, which has no such form, is escaped.
std::string text_of(nb::handle object);

// For error messages: a repr of bounded length that never raises.
std::string describe(PyObject* object);

// The driver may block on a full queue, and another thread may be the one to drain it.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_;
};

}  // namespace kernlaunch
