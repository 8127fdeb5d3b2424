#include "bindings/native/convert/values.h"

#include "bindings/native/cpython/errors.h"

namespace kernlaunch {
namespace {

[[noreturn]] void refuse_range(Kind kind, PyObject* number) {
  PyErr_Clear();
  refuse(PyExc_OverflowError, "is ", name_of(kind), ", which cannot hold ", describe(number));
}

[[noreturn]] void refuse_type(Kind kind, PyObject* object, const char* wanted) {
  refuse(PyExc_TypeError, "is ", name_of(kind), ", and takes ", wanted, ", not ", describe(object));
}

Word read_address(PyObject* number) {
  const Word address = PyLong_AsUnsignedLongLong(number);
  if (address == ~Word{0} && PyErr_Occurred()) refuse_range(Kind::Pointer, number);
  return address;
}

}  // namespace

Word call_data_ptr(PyObject* object) {
  const nb::object result = nb::steal(PyObject_CallMethodNoArgs(object, names.data_ptr));
  if (!result) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) nb::raise_python_error();
    const nb::python_error cause;
    if (!nb::hasattr(object, names.data_ptr)) {
      refuse_type(Kind::Pointer, object, "an int, None or an object with data_ptr()");
    }
    throw InputError(PyExc_TypeError,
                     concat("has a data_ptr() that raised ", text_of(nb::repr(cause.value()))),
                     nb::borrow(cause.value()));
  }
  if (!PyLong_Check(result.ptr())) {
    refuse(PyExc_TypeError, "has a data_ptr() that returned ", describe(result.ptr()),
           ", not an int");
  }
  return read_address(result.ptr());
}

Word reachable_address(Word address, int device, const char* hint) {
  if (!address) return 0;
  if (const auto reachable = device_address(address)) return *reachable;
  if (const int owner = owning_device(address); owner != kNoDevice && owner != device) {
    refuse(PyExc_ValueError, "is on cuda:", owner, ", which the current device, cuda:", device,
           ", cannot access");
  }
  refuse(PyExc_ValueError, "points to pageable or freed memory, and cannot be accessed from ",
         hint);
}

Word convert_integer(Kind kind, PyObject* object) {
  if (!PyIndex_Check(object)) refuse_type(kind, object, "an int");
  const nb::object number = own(PyNumber_Index(object));
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow > 0 && kind == Kind::UInt64) {
    const Word large = PyLong_AsUnsignedLongLong(number.ptr());
    if (!PyErr_Occurred()) return large;
  }
  // What is left above the sign bit: 0 or -1 for a value that fits as signed, 1 for the upper half
  // of the unsigned range.
  const std::int64_t rest = value >> (Param::of(kind).size * 8 - 1);
  if (overflow || rest < -1 || rest > (is_signed(kind) ? 0 : 1)) refuse_range(kind, number.ptr());
  return value;
}

Word convert_float(Kind kind, PyObject* object) {
  const PyNumberMethods* methods = Py_TYPE(object)->tp_as_number;
  if (!methods || (!methods->nb_float && !methods->nb_index)) refuse_type(kind, object, "a number");
  const double value = PyFloat_AsDouble(object);
  if (value == -1.0 && PyErr_Occurred()) {
    if (PyLong_Check(object)) refuse_range(kind, object);
    nb::raise_python_error();
  }
  if (kind == Kind::Float64) return std::bit_cast<Word>(value);
  if (kind == Kind::Float32) return float32_bits(value);
  if (kind == Kind::BFloat16) return float32_bits(value) >> 16;
  Word half = 0;
  if (PyFloat_Pack2(value, reinterpret_cast<char*>(&half), 1) < 0) {
    PyErr_Clear();
    refuse_range(kind, nb::float_(value).ptr());
  }
  return half;
}

Word convert_pointer(PyObject* object, int device) {
  if (object == Py_None) return 0;
  if (PyLong_Check(object)) return read_address(object);
  return reachable_address(call_data_ptr(object), device, "Triton (cpu tensor?)");
}

Word convert_handle(PyObject* object) {
  if (!PyLong_Check(object)) {
    refuse(PyExc_TypeError, "must be a handle as an int, not ", describe(object));
  }
  return PyLong_AsUnsignedLongLongMask(object);
}

}  // namespace kernlaunch
