// One Python value to the bytes of one parameter, under Triton's rules. strict.h builds on these.
// Each reader throws an InputError for bad input.
#pragma once

#include <bit>

#include "bindings/native/torch/tensor_reader.h"
#include "launcher/plan.h"

namespace kernlaunch {

// Takes an int or anything with __index__. An unsigned kind also takes a negative that fits its
// width, since masks are written that way.
[[gnu::noinline]] Word convert_integer(Kind kind, PyObject* object);

// Rounds float16 to nearest, and truncates bfloat16 as Triton does.
Word convert_float(Kind kind, PyObject* object);

// Takes None, an address, or anything with data_ptr() whose memory the current context can reach.
[[gnu::noinline]] Word convert_pointer(PyObject* object, int device);

// The address that data_ptr() gives.
Word call_data_ptr(PyObject* object);

// The address by which the current context, on `device`, reaches memory that must be reachable.
// `hint` ends the message for pageable memory.
Word reachable_address(Word address, int device, const char* hint);

Word convert_handle(PyObject* object);

inline Word read_int32(PyObject* object) {
  std::int64_t value = 0;
  return read_small_int(object, value) ? value : convert_integer(Kind::Int32, object);
}

inline Word read_int64(PyObject* object) {
  std::int64_t value = 0;
  return read_small_int(object, value) ? value : convert_integer(Kind::Int64, object);
}

inline Word float32_bits(double value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

inline Word read_float32(PyObject* object) {
  return PyFloat_CheckExact(object) ? float32_bits(PyFloat_AS_DOUBLE(object))
                                    : convert_float(Kind::Float32, object);
}

// `device` is that of the current context.
[[gnu::always_inline]] inline Word read_pointer(PyObject* object, int device) {
  CudaTensor tensor;
  if (tensor_reader().read(object, tensor) && tensor.device == device) return tensor.address;
  return convert_pointer(object, device);
}

// A stream, function or module handle.
template <typename Handle>
Handle read_handle(PyObject* object) {
  std::int64_t value = 0;
  return reinterpret_cast<Handle>(read_small_int(object, value) ? value : convert_handle(object));
}

}  // namespace kernlaunch
