#include "launcher/tensor_map.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

constexpr std::int64_t kMaxDimension = std::int64_t{1} << 32;
constexpr std::int64_t kStrideLimit = std::int64_t{1} << 40;

// Saturates, so that a value out of range stays out of range for the driver to refuse.
template <typename T>
std::array<T, kMaxDescriptorRank> innermost_first(const Extents& values, unsigned count) {
  std::array<T, kMaxDescriptorRank> reversed{};
  for (unsigned i = 0; i < count; ++i) {
    const std::int64_t value = values[count - 1 - i];
    reversed[i] = std::in_range<T>(value) ? static_cast<T>(value) : std::numeric_limits<T>::max();
  }
  return reversed;
}

Extents byte_strides(const TensorMapFormat& format, const GlobalTensor& tensor) {
  Extents bytes{};
  for (unsigned i = 0; i + 1 < tensor.rank; ++i) {
    if (__builtin_mul_overflow(tensor.strides[i], format.element_bytes, &bytes[i])) {
      bytes[i] = std::numeric_limits<std::int64_t>::max();
    }
  }
  return bytes;
}

// The driver need not write every byte. In halves, or GCC picks a slow string instruction.
void clear(CUtensorMap& map) {
  for (cuuint64_t* half : {map.opaque, map.opaque + 8}) std::fill_n(half, 8, 0);
}

CUtensorMapFloatOOBfill fill_of(const GlobalTensor& tensor) {
  return tensor.nan_fill ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                         : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
}

std::string listed(const Extents& values, unsigned count) {
  std::string text;
  for (unsigned i = 0; i < count; ++i) text += concat(i ? ", " : "", values[i]);
  return "[" + text + "]";
}

std::string broken_tensor_rule(const TensorMapFormat& format, const GlobalTensor& tensor) {
  const bool padded = format.type == CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B ||
                      format.type == CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
  const int align = padded ? 32 : 16;
  const Extents strides = byte_strides(format, tensor);
  for (unsigned i = 0; i < tensor.rank; ++i) {
    if (tensor.shape[i] < 1 || tensor.shape[i] > kMaxDimension) {
      return concat("dimension ", i, " is ", tensor.shape[i], ", and must be 1 to 2**32");
    }
    if (strides[i] < 0 || strides[i] >= kStrideLimit || strides[i] % align != 0) {
      return concat("stride ", i, " is ", strides[i], " bytes, and must be a multiple of ", align,
                    " from 0 to below 2**40");
    }
  }
  if (!tensor.address) return "its base is null, as an empty tensor's is";
  if (tensor.address % align != 0) return concat("its base must be aligned to ", align, " bytes");
  if (padded && tensor.shape[tensor.rank - 1] % 128 != 0) {
    return "the last dimension of a padded 4- or 6-bit tensor must be a multiple of 128 values";
  }
  const bool is_float = format.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 &&
                        format.type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
  if (tensor.nan_fill && !is_float) return "NaN padding needs a floating-point type";
  return {};
}

std::string broken_box_rule(const TensorMapFormat& format, unsigned rank) {
  for (unsigned i = 0; i < rank; ++i) {
    if (format.box[i] < 1 || format.box[i] > 256) {
      return concat("block dimension ", i, " is ", format.box[i], ", and must be 1 to 256");
    }
  }
  return "the last block dimension must span a multiple of 16 bytes, and no more than the swizzle";
}

[[noreturn, gnu::cold]] void explain(CUresult result, const TensorMapFormat& format,
                                     const GlobalTensor& tensor, const std::string& other_rules) {
  std::string detail = concat("has no tensor map for shape ", listed(tensor.shape, tensor.rank),
                              " and strides ", listed(tensor.strides, tensor.rank));
  if (result == CUDA_ERROR_INVALID_VALUE) {
    const std::string rule = broken_tensor_rule(format, tensor);
    detail += ": " + (rule.empty() ? other_rules : rule);
  }
  throw_driver_error(result, detail);
}

}  // namespace

void encode_tiled(CUtensorMap& map, const TensorMapFormat& format, const GlobalTensor& tensor) {
  static constexpr std::array<cuuint32_t, kMaxDescriptorRank> kUnitStrides{1, 1, 1, 1, 1};
  clear(map);
  const CUresult result = driver().TensorMapEncodeTiled(
      &map, format.type, tensor.rank, reinterpret_cast<void*>(tensor.address),
      innermost_first<cuuint64_t>(tensor.shape, tensor.rank).data(),
      innermost_first<cuuint64_t>(byte_strides(format, tensor), tensor.rank - 1).data(),
      innermost_first<cuuint32_t>(format.box, tensor.rank).data(), kUnitStrides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, format.swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      fill_of(tensor));
  if (result != CUDA_SUCCESS) explain(result, format, tensor, broken_box_rule(format, tensor.rank));
}

void encode_im2col(CUtensorMap& map, const TensorMapFormat& format, const GlobalTensor& tensor,
                   const Im2colWindow& window) {
  const unsigned spatial = std::max(tensor.rank, 2U) - 2;
  const auto box = innermost_first<cuuint32_t>(format.box, 2);
  clear(map);
  const CUresult result = driver().TensorMapEncodeIm2col(
      &map, format.type, tensor.rank, reinterpret_cast<void*>(tensor.address),
      innermost_first<cuuint64_t>(tensor.shape, tensor.rank).data(),
      innermost_first<cuuint64_t>(byte_strides(format, tensor), tensor.rank - 1).data(),
      innermost_first<int>(window.lower, spatial).data(),
      innermost_first<int>(window.upper, spatial).data(), box[0], box[1],
      innermost_first<cuuint32_t>(window.element_strides, tensor.rank).data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, format.swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      fill_of(tensor));
  if (result == CUDA_SUCCESS) return;
  explain(result, format, tensor,
          concat("im2col needs rank 3 to 5, at most 1024 pixels and 256 channels, element strides "
                 "of 1 to 8, and corners that fit 16, 8 or 5 bits by rank and enclose an area; got "
                 "block ",
                 listed(format.box, 2), ", element strides ",
                 listed(window.element_strides, tensor.rank), " and corners ",
                 listed(window.lower, spatial), ", ", listed(window.upper, spatial)));
}

void avoid_small_tensor_fault(CUtensorMap& map, const TensorMapFormat& format,
                              const GlobalTensor& tensor) {
  if (driver().version >= 13040) return;
  double last_element = 0;  // The driver's limits allow more than 64 bits.
  for (unsigned i = 0; i < tensor.rank; ++i) {
    const std::int64_t stride = i + 1 < tensor.rank ? tensor.strides[i] : 1;
    last_element += static_cast<double>(tensor.shape[i] - 1) * static_cast<double>(stride);
  }
  // As in Triton, a tensor of exactly 128 KB counts as small.
  if (last_element * static_cast<double>(format.element_bytes) < kSmallTensorBytes) {
    clear_faulty_bit(map);
  }
}

}  // namespace kernlaunch
