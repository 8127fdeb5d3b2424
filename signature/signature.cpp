#include "signature/signature.h"

#include <array>

namespace kernlaunch {
namespace {

struct Traits {
  std::string_view name;
  std::uint32_t size;
};

// In the order of Kind.
constexpr std::array<Traits, static_cast<std::size_t>(Kind::TensorMap) + 1> kTraits{{
    {"a pointer", 8},
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"a tensor map", 128},
}};

}  // namespace

Param Param::of(Kind kind) {
  const std::uint32_t size = kTraits[static_cast<std::size_t>(kind)].size;
  return {kind, size, size};
}

std::string_view name_of(Kind kind) { return kTraits[static_cast<std::size_t>(kind)].name; }

}  // namespace kernlaunch
