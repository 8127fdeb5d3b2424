// Triton's type strings, and the kernel parameters that they stand for.
#pragma once

#include <string_view>

#include "signature/signature.h"

namespace kernlaunch {

inline constexpr unsigned kMaxDescriptorRank = 5;

struct TritonType {
  enum class Form { Constexpr, Value, Descriptor };

  Form form = Form::Constexpr;
  Kind kind = Kind::Pointer;  // of a Value
  unsigned rank = 0;          // of a Descriptor's tensor
};

// Reads "i32", "*fp16", "constexpr", "tensordesc<fp16[64, 64]>" and the like.
// Throws std::invalid_argument for anything else.
TritonType parse_triton_type(std::string_view text);

// `image` with the types that `text` states: Triton's, such as "*fp32, i32", "x32" for an integer
// of either sign, and "bytes[N]" for a struct. ":16" after a type makes the value a multiple of 16.
// "_" leaves a parameter as `earlier` has it. Throws std::invalid_argument if they contradict
// `image`.
Signature with_stated_types(const Signature& image, std::string_view text, Signature earlier);

inline Signature with_stated_types(const Signature& image, std::string_view text) {
  return with_stated_types(image, text, image);
}

// A descriptor that the compiler lowered to TMA: tensor map, shape, strides.
void append_encoded_descriptor(Signature& signature, unsigned rank);

// A descriptor lowered to plain loads: base, shape, strides, flags, then shape and strides again.
void append_decomposed_descriptor(Signature& signature, unsigned rank, unsigned flags);

}  // namespace kernlaunch
