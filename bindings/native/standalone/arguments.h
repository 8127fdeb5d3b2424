// The arguments of one launch: arrays are read here, and other values in scalars.h.
#pragma once

#include "bindings/native/convert/strict.h"
#include "bindings/native/standalone/borrowed.h"
#include "bindings/native/torch/streams.h"

namespace kernlaunch {

// Set once. A subclass of bytes, whose `base` is the array that it describes.
inline nb::handle tensor_map_class;

// The type of each of torch's dtype codes, learnt from the first tensor that has it.
struct TorchElements : std::array<Element, TensorReader::kDtypes> {};

// Belongs to one launch. It orders that launch after the work that produces each array.
class ArgumentReader {
 public:
  ArgumentReader(const LaunchStream& where, const Capture& capture)
      : where_(where), capture_(capture) {}

  void read(const Param& param, PyObject* value, Word* out) {
    if (PyLong_CheckExact(value)) {
      if (read_plain_int(param, value, out)) return;
    } else if (param.kind == Kind::Float32 && PyFloat_CheckExact(value)) {
      *out = round_float(Kind::Float32, PyFloat_AS_DOUBLE(value));
      return;
    } else if (CudaTensor tensor; may_point(param) && tensor_reader().read(value, tensor) &&
                                  tensor.device == where_.device &&
                                  is_surely_right(param, tensor)) {
      if (!where_.is_torch_current) [[unlikely]] {
        borrow_from_torch(value, tensor.device);
      }
      *out = tensor.address;
      return;
    }
    read_rare(param, value, out);
  }

  // Call once the launch has been queued.
  void keep_arrays() {
    if (!borrowed_.empty()) keep_until_done(std::move(borrowed_), where_.stream, capture_);
  }

 private:
  static bool is_surely_right(const Param& param, const CudaTensor& tensor) {
    const Element element = gil_or_thread_local<TorchElements>()[tensor.dtype];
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

  const LaunchStream& where_;
  const Capture& capture_;
  Borrowed borrowed_;
  Borrowed exports_;               // needed only until the launch is queued
  int ordered_after_ = kNoDevice;  // the last device whose torch stream has been waited for
};

// True for whatever ArgumentReader would take for an array, or for a descriptor of one.
bool is_array(PyObject* value);

}  // namespace kernlaunch
