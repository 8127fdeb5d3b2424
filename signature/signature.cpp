#include "signature/signature.h"

#include <algorithm>

namespace kernlaunch {
namespace {

struct Traits {
  std::string_view label;
  std::uint32_t size;
  std::string_view name = label;
};

const Traits& traits_of(Kind kind) {
  // In the order of Kind.
  static constexpr std::array<Traits, static_cast<std::size_t>(Kind::Unknown) + 1> kTraits{{
      {"pointer", 8, "a pointer"},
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
      {"tensor_map", 128, "a tensor map"},
      {"integer", 0, "an integer"},
      {"struct", 0, "a struct"},
      {"", 0, "an integer or a pointer"},
      {"", 0, "of a type that the image does not give"},
  }};
  return kTraits[static_cast<std::size_t>(kind)];
}

bool covers(Kind loose, Kind exact) {
  switch (loose) {
    case Kind::Unknown:
      return true;
    case Kind::IntegerOrPointer:
      return exact == loose || exact == Kind::Pointer || is_integer(exact);
    case Kind::Integer:  // Numba declares a half as .u16.
      return is_integer(exact) || exact == Kind::Float16 || exact == Kind::BFloat16;
    case Kind::Struct:  // C++ wraps these in structs.
      return exact == loose || exact == Kind::TensorMap || exact == Kind::Float16 ||
             exact == Kind::BFloat16;
    default:
      return exact == loose;
  }
}

}  // namespace

Param Param::of(Kind kind) { return {kind, traits_of(kind).size, traits_of(kind).size}; }

bool same_sizes(const Signature& a, const Signature& b) {
  return std::ranges::equal(a.params, b.params, {}, &Param::size, &Param::size);
}

void add_kinds(Signature& cubin, const Signature& ptx) {
  if (!same_sizes(cubin, ptx)) return;
  for (std::size_t i = 0; i < cubin.params.size(); ++i) {
    Param& param = cubin.params[i];
    param.kind = narrow(param.kind, ptx.params[i].kind).value_or(param.kind);
    param.align = ptx.params[i].align;
  }
}

std::string_view name_of(Kind kind) { return traits_of(kind).name; }

std::string_view label_of(Kind kind) { return traits_of(kind).label; }

std::optional<Kind> narrow(Kind a, Kind b) {
  if (covers(a, b)) return b;
  if (covers(b, a)) return a;
  return std::nullopt;
}

}  // namespace kernlaunch
