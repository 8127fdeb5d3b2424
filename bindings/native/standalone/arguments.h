// Python values to the bytes of any kernel's parameters. Nothing is guessed: either the signature
// or the value itself fixes the bytes.
#pragma once

#include "bindings/native/object_buffer.h"
#include "bindings/native/standalone/queue.h"
#include "bindings/native/values.h"
#include "launcher/lifetime.h"

namespace kernlaunch {

// Set once. A subclass of bytes, whose `base` is the array that it describes.
inline nb::handle tensor_map_class;

// Belongs to one launch, and keeps what it has borrowed until that is queued.
class ArgumentReader {
 public:
  ArgumentReader(const Queue& queue, const Capture& capture, std::size_t count)
      : queue_(queue), capture_(capture), borrowed_(count) {}

  void read(const Param& param, PyObject* value, Word* out) {
    // Any int of one digit fits four bytes, signed or not.
    std::int64_t number = 0;
    if (PyLong_CheckExact(value)) {
      if (read_small_int(value, number) && takes_small_int(param, number)) {
        *out = number;
        return;
      }
      if (may_point(param) && read_large_address(value, *out)) return;
    } else if (param.kind == Kind::Float32 && PyFloat_CheckExact(value)) {
      *out = round_float(Kind::Float32, PyFloat_AS_DOUBLE(value));
      return;
    } else if (CudaTensor tensor; may_point(param) && torch_route().read(value, tensor) &&
                                  tensor.device == queue_.device) {
      *out = tensor.address;
      return;
    }
    read_rare(param, value, out);
  }

  // The address of an array, once the launch has been ordered after its producer's work.
  // Nothing for a value that is no array.
  std::optional<Word> read_array(PyObject* value);

 private:
  static bool may_point(const Param& param) {
    return param.kind == Kind::Pointer || (param.kind >= Kind::IntegerOrPointer && param.size == 8);
  }

  static bool takes_small_int(const Param& param, std::int64_t number) {
    if (param.size != 4 && param.size != 8) return false;
    if (param.kind == Kind::Pointer || is_unsigned(param.kind)) return number >= 0;
    return is_signed(param.kind) || (param.kind >= Kind::Integer && param.kind != Kind::Struct);
  }

  // An int of two digits, as device addresses are.
  static bool read_large_address(PyObject* value, Word& address);

  static Word round_float(Kind kind, double value);

  [[gnu::noinline]] void read_rare(const Param& param, PyObject* value, Word* out);
  void read_bytes(const Param& param, PyObject* value, Word* out);
  Word read_dlpack(PyObject* value);
  Word read_array_interface(nb::handle interface) const;

  const Queue& queue_;
  const Capture& capture_;
  OwnedObjects borrowed_;
};

}  // namespace kernlaunch
