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

// `signature` with the kinds that `text` states: Triton types such as "*fp32, i32", "bytes[N]" for
// a struct, and "_" to leave a parameter as it is. Throws std::invalid_argument if they contradict
// it.
Signature with_stated_types(Signature signature, std::string_view text);

// A descriptor that the compiler lowered to TMA: tensor map, shape, strides.
void append_encoded_descriptor(Signature& signature, unsigned rank);

// A descriptor lowered to plain loads: base, shape, strides, flags, then shape and strides again.
void append_decomposed_descriptor(Signature& signature, unsigned rank, unsigned flags);

}  // namespace kernlaunch
