// From C++ exceptions to Python's, with the kernel and the argument named on the way.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "bindings/native/cpython/objects.h"
#include "signature/text.h"

namespace kernlaunch {

// Bad input. Where it is thrown, the message lacks its subject: "is int32, which cannot hold ...".
struct InputError : std::runtime_error {
  InputError(PyObject* type, const std::string& message, nb::object cause = {})
      : std::runtime_error(message), type(type), cause(std::move(cause)) {}

  PyObject* type;
  nb::object cause;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(PyObject* type, Parts... parts) {
  throw InputError(type, concat(std::move(parts)...));
}

// In a catch block: throws the same error again, with `subject` in front of its message.
[[noreturn, gnu::cold]] void rethrow_with_prefix(const std::string& subject);

// Runs `body`, and names `subject` in whatever it throws.
template <typename Body>
auto with_error_prefix(const char* subject, Body body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_with_prefix(concat(subject, ' '));
  }
}

// Programs tell Triton's driver failures apart by this prefix, and the driver's wording after it.
inline constexpr const char* kTritonPrefix = "Triton Error [CUDA]: ";

// In a catch block: sets the Python error that stands for the exception.
[[gnu::cold]] void set_python_error(const char* driver_prefix = "");

// Runs the body of a function that CPython calls.
template <typename Body>
[[gnu::always_inline]] inline PyObject* translate_errors(
    Body body, const char* driver_prefix = kTritonPrefix) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {
    set_python_error(driver_prefix);
    return nullptr;
  }
}

}  // namespace kernlaunch
