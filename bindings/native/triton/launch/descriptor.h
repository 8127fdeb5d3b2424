// Triton's host-side tensor descriptors, from the Python object to the kernel's parameters.
#pragma once

#include <optional>

#include "bindings/native/convert/tensor_maps.h"
#include "launcher/plan.h"

namespace kernlaunch {

class DescriptorPacker {
 public:
  // `meta` is this descriptor's entry in metadata.tensordesc_meta, or None where the compiler
  // lowered it to plain loads.
  DescriptorPacker(unsigned rank, nb::handle meta);

  void append_params(Signature& signature) const;

  // `out` is the frame's word for the first of those parameters.
  void pack(PyObject* descriptor, Word* out, int device) const;

 private:
  void decompose(PyObject* descriptor, const GlobalTensor& tensor, Word* out) const;
  void encode(PyObject* descriptor, GlobalTensor& tensor, TensorMapFormat format, Word* out) const;

  unsigned rank_;
  std::optional<TensorMapFormat> format_;
  bool fp4_padded_ = false;
  bool im2col_ = false;
};

Im2colWindow read_window(unsigned rank, nb::handle lower, nb::handle upper,
                         nb::handle element_strides);

// A tiled map as this release of Triton encodes it.
void encode_tiled_for_triton(CUtensorMap& map, const TensorMapFormat& format,
                             const GlobalTensor& tensor);

}  // namespace kernlaunch
