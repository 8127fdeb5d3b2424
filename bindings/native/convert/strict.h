// Python values other than GPU arrays to the bytes of a parameter. Nothing is guessed: either the
// signature or the value itself fixes the bytes. None of this calls the driver.
#pragma once

#include "bindings/native/convert/values.h"

namespace kernlaunch {

inline bool may_point(const Param& param) {
  return param.kind == Kind::Pointer || (param.kind >= Kind::IntegerOrPointer && param.size == 8);
}

// The quick way for an exact int. False where pack_value() has to decide.
inline bool read_plain_int(const Param& param, PyObject* value, Word* out) {
  std::int64_t number = 0;
  int overflow = 0;
  if (read_small_int(value, number)) {  // It fits four bytes, signed or not.
    if (param.size != 4 && param.size != 8) return false;
  } else {
    number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow || param.size != 8) return false;
  }
  *out = number;
  if (param.kind == Kind::Pointer || is_unsigned(param.kind)) return number >= 0;
  return is_signed(param.kind) || param.kind == Kind::Integer ||
         param.kind == Kind::IntegerOrPointer;
}

// To float32 or bfloat16. Refuses a finite value that would become infinite.
Word round_float(Kind kind, double value);

// From NumPy 2.6, scalars have __dlpack__ too, and this is false for them.
bool is_dlpack_array(PyObject* value);

// For cuda.bindings' class of this name, such as "CUdeviceptr".
bool is_cuda_binding(PyObject* value, std::string_view name);

// `out` has room for the parameter, in whole words.
void pack_value(const Param& param, PyObject* value, Word* out);

// Takes None, a handle, a torch or CuPy stream, or anything with __cuda_stream__.
std::optional<CUstream> read_stream(nb::handle stream);

}  // namespace kernlaunch
