// Native callables that pass for the Python functions which they replace.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

// tp_descr_get for an object that binds as a function does.
PyObject* bind_as_method(PyObject* self, PyObject* object, PyObject* type);

// A callable that runs `body`, and stands in for whichever function `original` holds at the time.
// It is not itself a function, since CPython 3.11 runs a function's code whatever its body.
nb::handle make_stand_in(vectorcallfunc body, const nb::handle& original);

}  // namespace kernlaunch
