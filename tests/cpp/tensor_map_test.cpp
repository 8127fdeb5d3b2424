#include "launcher/tensor_map.h"

#include <gmock/gmock.h>

#include "launcher/device.h"
#include "launcher/error.h"

namespace kernlaunch {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct TensorMap : testing::Test {
  TensorMap() { ensure_context(0); }

  void expect_refusal(const char* rule) {
    EXPECT_THAT([&] { encode_tiled(map, format, tensor); },
                ThrowsMessage<DriverError>(HasSubstr(rule)));
  }

  bool keeps_bit_85() {
    encode_tiled(map, format, tensor);
    avoid_small_tensor_fault(map, format, tensor);
    return (map.opaque[1] >> 21) & 1;
  }

  CUtensorMap map{};
  TensorMapFormat format{CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_SWIZZLE_NONE, 1, {8, 64}};
  GlobalTensor tensor{4096, 2, {512, 256}, {256, 1}, false};
};

TEST_F(TensorMap, WorkaroundStopsAt128Kilobytes) {
  tensor.shape[0] = 513;
  EXPECT_TRUE(keeps_bit_85());
  tensor.shape[0] = 512;
  EXPECT_FALSE(keeps_bit_85());
}

TEST_F(TensorMap, BoxBeyond32BitsDoesNotWrapIntoRange) {
  format.box[0] = (std::int64_t{1} << 32) + 8;
  expect_refusal("block dimension 0 is 4294967304");
}

TEST_F(TensorMap, NanFillNeedsFloats) {
  tensor.nan_fill = true;
  expect_refusal("floating-point");
}

TEST_F(TensorMap, BoxWiderThanTheSwizzleIsExplained) {
  format.swizzle = CU_TENSOR_MAP_SWIZZLE_32B;
  expect_refusal("swizzle");
}

}  // namespace
}  // namespace kernlaunch
