#include "signature/triton_type.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace kernlaunch {
namespace {

TEST(TritonType, EveryPointerIsAPointer) {
  for (const char* text : {"*fp32", "*kbf16", "*fp8e4nv"}) {
    EXPECT_EQ(parse_triton_type(text).form, TritonType::Form::Value);
    EXPECT_EQ(parse_triton_type(text).kind, Kind::Pointer);
  }
}

TEST(TritonType, ScalarsHaveTheirOwnWidth) {
  for (const auto& [text, size] : {std::pair{"u1", 1U},
                                   {"i16", 2U},
                                   {"bf16", 2U},
                                   {"f32", 4U},
                                   {"u64", 8U},
                                   {"nvTmaDesc", 128U}}) {
    EXPECT_EQ(Param::of(parse_triton_type(text).kind).size, size) << text;
  }
}

TEST(TritonType, RankComesFromTheBlockAndNotTheLayout) {
  EXPECT_EQ(parse_triton_type("tensordesc<fp16[64, 64],Layout(cga=[[1, 0], [2, 0]])>").rank, 2U);
  EXPECT_EQ(parse_triton_type("tensordesc_im2col<fp32[16, 32],input_rank=4,Layout()>").rank, 4U);
}

TEST(TritonType, StatedTypesNarrowTheImagesAndNeverContradictThem) {
  const Signature image{{{Kind::IntegerOrPointer, 8}, {Kind::Unknown, 4}, {Kind::Unknown, 24}}};
  const Signature stated = with_stated_types(image, " *fp32,_ ,\r\n bytes[24]\n");
  EXPECT_EQ(stated.params[0].kind, Kind::Pointer);
  EXPECT_EQ(stated.params[1].kind, Kind::Unknown);
  EXPECT_EQ(stated.params[2].kind, Kind::Struct);
  for (const char* text :
       {"fp64, _, _", "_, i64, _", "_, _, bytes[16]", "_, _", "_, constexpr, _"}) {
    EXPECT_THROW(with_stated_types(image, text), std::invalid_argument) << text;
  }
}

TEST(TritonType, MalformedTypesAreRefused) {
  for (const char* text : {"", "i128", "fp8e4nv", "tensordesc<fp16>", "tensordesc<i8[1,1,1,1,1,1]>",
                           "tensordesc_im2col<i8[1, 1],input_rank=x>"}) {
    EXPECT_THROW(parse_triton_type(text), std::invalid_argument) << text;
  }
}

}  // namespace
}  // namespace kernlaunch
