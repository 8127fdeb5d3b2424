// The few pieces of CPython that every hot path uses.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cstdint>
#include <span>
#include <string>

namespace kernlaunch {

namespace nb = nanobind;

using Objects = std::span<PyObject* const>;

// Attribute names and other strings, interned once.
// clang-format off
#define KERNLAUNCH_NAMES(X)                                                                     \
  X(_allocator) X(base) X(calls) X(data_ptr) X(dtype) X(element_strides) X(get) X(nan)          \
  X(padding) X(pixel_box_lower_corner) X(pixel_box_upper_corner) X(round_f32_to_tf32) X(shape) \
  X(strides) X(zero)
// clang-format on

struct Names {
#define KERNLAUNCH_DECLARE(name) PyObject* name = nullptr;
  KERNLAUNCH_NAMES(KERNLAUNCH_DECLARE)
#undef KERNLAUNCH_DECLARE
};
inline Names names;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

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

inline bool is_true(nb::handle object) {
  return object.ptr() == Py_True ||
         (object.ptr() != Py_False && checked(PyObject_IsTrue(object.ptr())));
}

inline Objects items_of(PyObject* tuple_or_list) {
  return {PySequence_Fast_ITEMS(tuple_or_list), static_cast<std::size_t>(Py_SIZE(tuple_or_list))};
}

nb::object make_tuple(Objects items);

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

// The tag that CPython withdraws whenever the type or a base changes, or 0 if it has none to give.
unsigned version_tag(PyTypeObject* type);

// For error messages: a repr of bounded length that never raises.
std::string describe(PyObject* object);

// The driver may block on a full queue, and another thread may be the one to drain it.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (abi::__forced_unwind&) {
      // Before 3.14, CPython ends a daemon thread here at exit. Unwinding would release references
      // without the GIL, so the thread waits for the process to end, as it does from 3.14.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace kernlaunch
