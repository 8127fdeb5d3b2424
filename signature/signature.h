// What a kernel takes, as the driver sees it: a flat list of sized parameters.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace kernlaunch {

enum class Kind : std::uint8_t {
  Pointer,
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  TensorMap,
};

struct Param {
  Kind kind;
  std::uint32_t size;
  std::uint32_t align;

  static Param of(Kind kind);
};

struct Signature {
  std::vector<Param> params;

  void append(Kind kind, std::size_t count = 1) {
    params.insert(params.end(), count, Param::of(kind));
  }
};

// The name that error messages use, such as "int32".
std::string_view name_of(Kind kind);

}  // namespace kernlaunch
