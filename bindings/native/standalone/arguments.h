// The arguments of one launch: arrays are read here, and other values in scalars.h.
#pragma once

#include "bindings/native/standalone/borrowed.h"
#include "bindings/native/standalone/queue.h"
#include "bindings/native/standalone/scalars.h"

namespace kernlaunch {

// Set once. A subclass of bytes, whose `base` is the array that it describes.
inline nb::handle tensor_map_class;

// The type of each of torch's dtype codes, learnt from the first tensor that has it.
struct TorchElements : std::array<Element, TorchRoute::kDtypes> {};

// Belongs to one launch. It orders that launch after the work that produces each array.
class ArgumentReader {
 public:
  ArgumentReader(const Queue& queue, const Capture& capture) : queue_(queue), capture_(capture) {}

  void read(const Param& param, PyObject* value, Word* out) {
    std::int64_t number = 0;
    if (PyLong_CheckExact(value)) {
      if (read_small_int(value, number) && takes_small_int(param, number)) {
        *out = number;
        return;
      }
      const bool is_address = param.kind == Kind::Pointer || param.kind == Kind::IntegerOrPointer;
      if (is_address && read_large_address(value, *out)) return;
    } else if (param.kind == Kind::Float32 && PyFloat_CheckExact(value)) {
      *out = round_float(Kind::Float32, PyFloat_AS_DOUBLE(value));
      return;
    } else if (CudaTensor tensor; may_point(param) && torch_route().read(value, tensor) &&
                                  tensor.device == queue_.device &&
                                  is_surely_right(param, tensor)) {
      if (!queue_.is_torchs) [[unlikely]] {
        borrow_from_torch(value, tensor.device);
      }
      *out = tensor.address;
      return;
    }
    read_rare(param, value, out);
  }

  // Call once the launch has been queued.
  void keep_arrays() {
    if (!borrowed_.empty()) keep_until_done(std::move(borrowed_), queue_.stream, capture_);
  }

 private:
  static bool is_surely_right(const Param& param, const CudaTensor& tensor) {
    const Element element = per_thread<TorchElements>()[tensor.dtype];
    return element.is_known() && tensor.address && param.element.accepts(element);
  }

  [[gnu::noinline]] void read_rare(const Param& param, PyObject* value, Word* out);

  // Nothing for a value that is no array.
  std::optional<Word> read_array(const Param& param, PyObject* value);
  Word read_torch(const Param& param, PyObject* value);
  Word read_dlpack(const Param& param, PyObject* value);
  Word read_array_interface(const Param& param, PyObject* value, nb::handle interface) const;

  // `device` is the one whose current stream torch does the tensor's work on.
  [[gnu::noinline]] void borrow_from_torch(PyObject* tensor, int device);

  const Queue& queue_;
  const Capture& capture_;
  Borrowed borrowed_;
  Borrowed exports_;               // needed only until the launch is queued
  int ordered_after_ = kNoDevice;  // the last device whose torch stream has been waited for
};

// True for whatever ArgumentReader would take for an array, or for a descriptor of one.
bool is_array(PyObject* value);

}  // namespace kernlaunch
