#include "bindings/native/cpython/errors.h"

#include "launcher/error.h"
#include "signature/image.h"

namespace kernlaunch {
namespace {

void set_error_of_ours(const char* name, const std::string& message, std::optional<int> code = {}) {
  const nb::object module = nb::steal(PyImport_ImportModule("kernlaunch._errors"));
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  if (!module || !text) return;
  const nb::object error = nb::steal(PyObject_CallMethod(module.ptr(), name, "O", text.ptr()));
  if (!error || (code && PyObject_SetAttrString(error.ptr(), "code", nb::int_(*code).ptr())))
    return;
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

}  // namespace

void rethrow_with_prefix(const std::string& subject) {
  try {
    throw;
  } catch (const InputError& error) {
    throw InputError(error.type, subject + error.what(), error.cause);
  } catch (const DriverError& error) {
    throw DriverError(error.code(), subject + error.detail());
  } catch (const std::invalid_argument& error) {
    throw InputError(PyExc_ValueError, subject + error.what());
  } catch (const nb::python_error& error) {
    // The user's own exception keeps its type and its arguments.
    const std::string note =
        "while reading " + subject.substr(0, subject.find_last_not_of(": ") + 1);
    if (!nb::steal(PyObject_CallMethod(error.value().ptr(), "add_note", "s", note.c_str()))) {
      PyErr_Clear();
    }
    throw;
  }
}

void set_python_error(const char* driver_prefix) {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const InputError& error) {
    const nb::object exception = nb::steal(PyObject_CallFunction(error.type, "s", error.what()));
    if (!exception) return;
    if (error.cause) PyException_SetCause(exception.ptr(), Py_NewRef(error.cause.ptr()));
    PyErr_SetObject(error.type, exception.ptr());
  } catch (const DriverError& error) {
    set_error_of_ours(error.ruins_context() ? "DeviceLostError" : "DriverError",
                      concat(driver_prefix, error.what()), error.code());
  } catch (const ImageError& error) {
    set_error_of_ours("ImageError", error.what());
  } catch (const std::invalid_argument& error) {
    PyErr_Format(PyExc_ValueError, "%s", error.what());
  } catch (const std::out_of_range& error) {
    PyErr_Format(PyExc_KeyError, "%s", error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const nb::cast_error&) {
    PyErr_SetString(PyExc_TypeError, "kernlaunch was given a value of the wrong type");
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

}  // namespace kernlaunch
