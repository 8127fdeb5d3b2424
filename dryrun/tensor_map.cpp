// Tensor maps. The real layout is private, so ours holds every argument where a trace shows it.
#include <algorithm>
#include <array>
#include <cstring>

#include "dryrun/device.h"

namespace dryrun {
namespace {

struct Encoded {
  std::uint64_t address;
  std::uint64_t flags = std::uint64_t{1} << 21;  // the bit that Triton clears for small tensors
  std::array<std::uint64_t, 5> shape{};
  std::array<std::uint64_t, 4> strides{};
  std::array<std::uint16_t, 5> box{};
  std::array<std::int16_t, 3> lower{};
  std::array<std::int16_t, 3> upper{};
  std::array<std::uint8_t, 5> element_strides{};
  std::uint8_t type = 0, rank = 0, swizzle = 0, promotion = 0, fill = 0, im2col = 0;
  std::array<std::uint8_t, 7> unused{};
};
static_assert(sizeof(Encoded) == sizeof(CUtensorMap));

struct Common {
  CUtensorMap* map;
  CUtensorMapDataType type;
  cuuint32_t rank;
  void* address;
  const cuuint64_t* shape;
  const cuuint64_t* strides;
  const cuuint32_t* element_strides;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
};

Encoded encode(const Common& in, cuuint32_t inner_box) {
  // Bits that one value takes in shared memory, by CUtensorMapDataType.
  constexpr std::array<unsigned, 16> kBits{8,  16, 32, 32, 64, 64, 16, 32,
                                           64, 16, 32, 32, 32, 4,  8,  8};
  constexpr std::array<unsigned, 7> kSwizzleSpan{~0U, 32, 64, 128, 128, 128, 128};
  current_context();
  require(architecture() >= 90, CUDA_ERROR_NOT_SUPPORTED);
  if (in.interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) must(refuse("an interleaved tensor map"));
  require(in.map && reinterpret_cast<std::uintptr_t>(in.map) % 64 == 0);
  require(in.type < kBits.size() && in.swizzle < kSwizzleSpan.size() && in.promotion <= 3);
  require(in.rank >= 1 && in.rank <= 5 && in.shape && in.element_strides);
  require(in.strides || in.rank == 1);

  const bool padded = in.type >= CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B;
  const unsigned align = padded ? 32 : 16;
  Encoded map{reinterpret_cast<std::uint64_t>(in.address)};
  require(map.address % align == 0);
  for (unsigned i = 0; i < in.rank; ++i) {
    require(in.shape[i] >= 1 && in.shape[i] <= std::uint64_t{1} << 32);
    require(in.element_strides[i] >= 1 && in.element_strides[i] <= 8);
    map.shape.at(i) = in.shape[i];
    map.element_strides.at(i) = in.element_strides[i];
    if (i + 1 == in.rank) break;
    require(in.strides[i] % align == 0 && in.strides[i] < std::uint64_t{1} << 40);
    map.strides.at(i) = in.strides[i];
  }

  const unsigned inner_bits = inner_box * kBits.at(in.type);
  require(inner_box >= 1 && inner_box <= 256 && inner_bits % 128 == 0);
  require(inner_bits / 8 <= kSwizzleSpan.at(in.swizzle));
  require(!padded || (in.shape[0] % 128 == 0 && inner_box == 128));
  require(in.type != CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B || in.shape[0] % 2 == 0);
  const bool is_float =
      in.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 && in.type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
  require(in.fill <= (is_float ? 1U : 0U));

  map.box[0] = inner_box;
  map.type = in.type;
  map.rank = in.rank;
  map.swizzle = in.swizzle;
  map.promotion = in.promotion;
  map.fill = in.fill;
  return map;
}

}  // namespace

DRYRUN_API CUresult cuTensorMapEncodeTiled(
    CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
    const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box,
    const cuuint32_t* element_strides, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  if (instant()) return CUDA_SUCCESS;
  return call([=] {
    Encoded map = encode({result, type, rank, address, shape, strides, element_strides, interleave,
                          swizzle, promotion, fill},
                         out(box));
    for (unsigned i = 1; i < rank; ++i) {
      require(box[i] >= 1 && box[i] <= 256);
      map.box.at(i) = box[i];
    }
    std::memcpy(result, &map, sizeof map);
  });
}

DRYRUN_API CUresult cuTensorMapEncodeIm2col(
    CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
    const cuuint64_t* shape, const cuuint64_t* strides, const int* lower, const int* upper,
    cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* element_strides,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
    CUtensorMapFloatOOBfill fill) {
  if (instant()) return CUDA_SUCCESS;
  return call([=] {
    Encoded map = encode({result, type, rank, address, shape, strides, element_strides, interleave,
                          swizzle, promotion, fill},
                         channels);
    require(rank >= 3 && lower && upper && pixels >= 1 && pixels <= 1024);
    const int bound = std::array{32768, 128, 16}.at(rank - 3);
    for (unsigned i = 0; i + 2 < rank; ++i) {
      require(std::min(lower[i], upper[i]) >= -bound && std::max(lower[i], upper[i]) < bound);
      require(static_cast<std::int64_t>(shape[i + 1]) + upper[i] - lower[i] > 0);
      map.lower.at(i) = static_cast<std::int16_t>(lower[i]);
      map.upper.at(i) = static_cast<std::int16_t>(upper[i]);
    }
    map.box[1] = pixels;
    map.im2col = 1;
    std::memcpy(result, &map, sizeof map);
  });
}

}  // namespace dryrun
