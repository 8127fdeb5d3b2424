// TMA descriptors. Dimensions are listed outermost first, as arrays list them.
#pragma once

#include <array>
#include <cstdint>

#include "launcher/driver.h"
#include "signature/triton_type.h"

namespace kernlaunch {

using Extents = std::array<std::int64_t, kMaxDescriptorRank>;

// The part that is fixed when a kernel is compiled.
struct TensorMapFormat {
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT8;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
  std::int64_t element_bytes = 1;
  Extents box{};  // for im2col: pixels, then channels
};

struct GlobalTensor {
  std::uint64_t address;
  unsigned rank;
  Extents shape;
  Extents strides;  // in elements; the last is taken to be 1
  bool nan_fill;
};

struct Im2colWindow {
  Extents lower{};  // rank - 2 corner offsets each
  Extents upper{};
  Extents element_strides{1, 1, 1, 1, 1};
};

// Both need a current context, and throw a DriverError that names the broken constraint.
void encode_tiled(CUtensorMap& map, const TensorMapFormat& format, const GlobalTensor& tensor);
void encode_im2col(CUtensorMap& map, const TensorMapFormat& format, const GlobalTensor& tensor,
                   const Im2colWindow& window);

// Drivers up to CUDA 13.3 set a bit that makes Blackwell fault on tensors of less than 128 KB.
inline constexpr std::int32_t kSmallTensorBytes = 128 * 1024;
inline void clear_faulty_bit(CUtensorMap& map) { map.opaque[1] &= ~(cuuint64_t{1} << 21); }

// Clears that bit where the driver and the tensor call for it.
void avoid_small_tensor_fault(CUtensorMap& map, const TensorMapFormat& format,
                              const GlobalTensor& tensor);

}  // namespace kernlaunch
