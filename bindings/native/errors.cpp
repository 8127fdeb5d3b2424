#include "bindings/native/errors.h"

#include "launcher/error.h"

namespace kernlaunch {

void rethrow_about(const std::string& subject) {
  try {
    throw;
  } catch (const InputError& error) {
    throw InputError(error.type, subject + error.what(), error.cause);
  } catch (const DriverError& error) {
    throw DriverError(error.code(), subject + error.detail());
  } catch (const std::invalid_argument& error) {
    throw InputError(PyExc_RuntimeError, subject + error.what());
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

void set_python_error() {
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
    // Programs tell driver failures apart by this prefix and the driver's wording after it.
    PyErr_Format(PyExc_RuntimeError, "Triton Error [CUDA]: %s", error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const nb::cast_error&) {
    PyErr_SetString(PyExc_TypeError, "kernlaunch was given a value of the wrong type");
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

}  // namespace kernlaunch
