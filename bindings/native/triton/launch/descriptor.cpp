#include "bindings/native/triton/launch/descriptor.h"

#include <algorithm>
#include <utility>

#include "bindings/native/convert/values.h"
#include "bindings/native/cpython/errors.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

// The compiler numbers these three types as the device does, and the driver differently.
CUtensorMapDataType host_type(int device_type) {
  switch (device_type) {
    case 8:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ;
    case 9:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    case 10:
      return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    default:
      return static_cast<CUtensorMapDataType>(device_type);
  }
}

bool pads_with_nan(PyObject* descriptor) {
  const nb::object padding = get_attr(descriptor, names.padding);
  return padding.ptr() != names.zero &&
         checked(PyObject_RichCompareBool(padding.ptr(), names.nan, Py_EQ));
}

bool rounds_to_tf32(PyObject* descriptor) {
  return triton_state.tf32_descriptors && is_true(get_attr(descriptor, names.round_f32_to_tf32));
}

// The shape as int32, then the strides as int64.
void write_extents(const GlobalTensor& tensor, Word* out) {
  for (unsigned i = 0; i < tensor.rank; ++i) {
    if (!std::in_range<std::int32_t>(tensor.shape[i])) {
      refuse(PyExc_OverflowError, "has a dimension of ", tensor.shape[i],
             ", and the kernel takes its shape as int32");
    }
    out[i] = tensor.shape[i];
    out[tensor.rank + i] = tensor.strides[i];
  }
}

// Triton's form of avoid_small_tensor_fault(), which stops at CUDA 13.1.
void work_around_small_tensor_fault(CUtensorMap& map, const TensorMapFormat& format,
                                    const GlobalTensor& tensor) {
  if (driver().version > 13010) return;
  // Triton sums the span in 32 bits, and so clears the bit for some huge tensors too. Wrapping the
  // same way keeps our maps equal to its maps.
  std::uint32_t span = 1;
  for (unsigned i = 0; i < tensor.rank; ++i) {
    const auto stride = static_cast<std::uint32_t>(i + 1 < tensor.rank ? tensor.strides[i] : 1);
    span += static_cast<std::uint32_t>(tensor.shape[i] - 1) * stride *
            static_cast<std::uint32_t>(format.element_bytes);
  }
  if (static_cast<std::int32_t>(span) < kSmallTensorBytes) clear_faulty_bit(map);
}

}  // namespace

Im2colWindow read_window(unsigned rank, nb::handle lower, nb::handle upper,
                         nb::handle element_strides) {
  if (rank < 3) refuse(PyExc_RuntimeError, "has rank ", rank, ", and im2col needs 3 to 5");
  Im2colWindow window;
  read_extents(lower, rank - 2, window.lower, "lower corner");
  read_extents(upper, rank - 2, window.upper, "upper corner");
  if (!element_strides.is_none()) {
    read_extents(element_strides, rank, window.element_strides, "element strides");
  }
  return window;
}

void encode_tiled_for_triton(CUtensorMap& map, const TensorMapFormat& format,
                             const GlobalTensor& tensor) {
  encode_tiled(map, format, tensor);
  if (triton_state.small_tensor_workaround) work_around_small_tensor_fault(map, format, tensor);
}

DescriptorPacker::DescriptorPacker(unsigned rank, nb::handle meta) : rank_(rank) {
  if (meta.is_none()) return;
  fp4_padded_ = is_true(meta["fp4_padded"]);
  im2col_ = is_true(meta.attr("get")("is_im2col"));
  TensorMapFormat& format = format_.emplace();
  format.type = host_type(nb::cast<int>(meta["elem_type"]));
  format.swizzle = static_cast<CUtensorMapSwizzle>(nb::cast<int>(meta["swizzle"]));
  format.element_bytes = nb::cast<int>(meta["elem_size"]);
  read_extents(meta["block_size"], im2col_ ? 2 : rank, format.box, "block shape");
}

void DescriptorPacker::append_params(Signature& signature) const {
  if (format_) {
    append_encoded_descriptor(signature, rank_);
  } else {
    append_decomposed_descriptor(signature, rank_, triton_state.tf32_descriptors ? 2 : 1);
  }
}

void DescriptorPacker::pack(PyObject* descriptor, Word* out, int device) const {
  GlobalTensor tensor;
  tensor.rank = rank_;
  read_extents(get_attr(descriptor, names.shape), rank_, tensor.shape, "shape");
  read_extents(get_attr(descriptor, names.strides), rank_, tensor.strides, "strides");
  tensor.nan_fill = pads_with_nan(descriptor);
  tensor.address = read_pointer(get_attr(descriptor, names.base).ptr(), device);
  if (format_) {
    encode(descriptor, tensor, *format_, out);
  } else {
    decompose(descriptor, tensor, out);
  }
}

void DescriptorPacker::decompose(PyObject* descriptor, const GlobalTensor& tensor,
                                 Word* out) const {
  *out++ = tensor.address;
  out = std::copy_n(tensor.shape.begin(), rank_, out);
  out = std::copy_n(tensor.strides.begin(), rank_, out);
  *out++ = tensor.nan_fill;
  if (triton_state.tf32_descriptors) *out++ = rounds_to_tf32(descriptor);
  write_extents(tensor, out);
}

void DescriptorPacker::encode(PyObject* descriptor, GlobalTensor& tensor, TensorMapFormat format,
                              Word* out) const {
  if (tensor.strides[rank_ - 1] != 1) {
    refuse(PyExc_AssertionError, "has a last stride of ", tensor.strides[rank_ - 1],
           ", and a tensor map needs 1");
  }
  auto& map = *reinterpret_cast<CUtensorMap*>(out);
  Word* extents = out + sizeof(CUtensorMap) / sizeof(Word);
  write_extents(tensor, extents);
  if (fp4_padded_) {
    tensor.shape[rank_ - 1] *= 2;  // Two values share each byte.
    if (triton_state.passes_doubled_fp4_shape) write_extents(tensor, extents);
  }
  if (rounds_to_tf32(descriptor)) format.type = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (!im2col_) return encode_tiled_for_triton(map, format, tensor);
  encode_im2col(map, format, tensor,
                read_window(rank_, get_attr(descriptor, names.pixel_box_lower_corner),
                            get_attr(descriptor, names.pixel_box_upper_corner),
                            get_attr(descriptor, names.element_strides)));
}

}  // namespace kernlaunch
