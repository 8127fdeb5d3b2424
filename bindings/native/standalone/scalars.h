// Python values other than GPU arrays to the bytes of a parameter. Nothing is guessed: either the
// signature or the value itself fixes the bytes. None of this calls the driver.
#pragma once

#include "bindings/native/values.h"

namespace kernlaunch {

inline bool may_point(const Param& param) {
  return param.kind == Kind::Pointer || (param.kind >= Kind::IntegerOrPointer && param.size == 8);
}

// Any int of one digit fits four bytes, signed or not.
inline bool takes_small_int(const Param& param, std::int64_t number) {
  if (param.size != 4 && param.size != 8) return false;
  if (param.kind == Kind::Pointer || is_unsigned(param.kind)) return number >= 0;
  return is_signed(param.kind) || param.kind == Kind::Integer ||
         param.kind == Kind::IntegerOrPointer;
}

// Reads an exact int of two digits, as device addresses are.
bool read_large_address(PyObject* value, Word& address);

// To float32 or bfloat16. Refuses a finite value that would become infinite.
Word round_float(Kind kind, double value);

// From NumPy 2.6, scalars have __dlpack__ too, and this is false for them.
bool is_dlpack_array(PyObject* value);

// For cuda.bindings' class of this name, such as "CUdeviceptr".
bool is_cuda_binding(PyObject* value, std::string_view name);

// `out` has room for the parameter, in whole words.
void pack_value(const Param& param, PyObject* value, Word* out);

}  // namespace kernlaunch
