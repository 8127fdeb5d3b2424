// Element types, as NumPy, Triton, DLPack and the array interface each name them.
#include <algorithm>
#include <string>

#include "signature/signature.h"

namespace kernlaunch {
namespace {

// DLPack's codes.
constexpr unsigned kInt = 0;
constexpr unsigned kUInt = 1;
constexpr unsigned kBool = 6;
constexpr unsigned kNoCode = 255;

struct Row {
  std::string_view name;
  std::string_view triton;
  std::string_view typestr;
  unsigned code;
  unsigned bits;
};

constexpr std::size_t kOther = 1;
constexpr Row kRows[] = {
    {"any type", "void", "", kNoCode, 0},
    {"another type", "", "", kNoCode, 0},
    {"bool", "u1", "b1", kBool, 8},
    {"int8", "i8", "i1", kInt, 8},
    {"int16", "i16", "i2", kInt, 16},
    {"int32", "i32", "i4", kInt, 32},
    {"int64", "i64", "i8", kInt, 64},
    {"uint8", "u8", "u1", kUInt, 8},
    {"uint16", "u16", "u2", kUInt, 16},
    {"uint32", "u32", "u4", kUInt, 32},
    {"uint64", "u64", "u8", kUInt, 64},
    {"float16", "fp16", "f2", 2, 16},
    {"bfloat16", "bf16", "", 4, 16},
    {"float32", "fp32", "f4", 2, 32},
    {"float64", "fp64", "f8", 2, 64},
    {"float8_e4m3fn", "fp8e4nv", "", 10, 8},
    {"float8_e4m3fnuz", "fp8e4b8", "", 11, 8},
    {"float8_e5m2", "fp8e5", "", 12, 8},
    {"float8_e5m2fnuz", "fp8e5b16", "", 13, 8},
    {"complex64", "", "c8", 5, 64},
    {"complex128", "", "c16", 5, 128},
};

template <typename Predicate>
std::size_t row_where(Predicate matches) {
  const Row* found = std::ranges::find_if(kRows, matches);
  return found == std::end(kRows) ? kOther : found - kRows;
}

std::size_t row_with(std::string_view Row::* column, std::string_view text) {
  return row_where([&](const Row& row) { return !text.empty() && row.*column == text; });
}

bool holds_integers(const Row& row) { return row.code == kInt || row.code == kUInt; }

}  // namespace

Element Element::named(std::string_view name) { return Element(row_with(&Row::name, name)); }

std::optional<Element> Element::of_triton(std::string_view name) {
  if (name == "i1") return named("bool");
  if (name == "f32") return named("float32");
  if (name == "fp8e4b15") return Element();  // No array library has it, so it comes as bytes.
  if (name.starts_with('x')) {
    const std::optional<Element> with_sign = of_triton("i" + std::string(name.substr(1)));
    return with_sign ? std::optional(with_sign->of_either_sign()) : std::nullopt;
  }
  const std::size_t row = row_with(&Row::triton, name);
  return row == kOther ? std::nullopt : std::optional(Element(row));
}

Element Element::of_dlpack(unsigned code, unsigned bits) {
  return Element(row_where([&](const Row& row) { return row.code == code && row.bits == bits; }));
}

Element Element::of_typestr(std::string_view typestr) {
  if (typestr.starts_with('<') || typestr.starts_with('|') || typestr.starts_with('=')) {
    typestr.remove_prefix(1);
  }
  // The interface has only "void" for bfloat16 and its like, so that says nothing.
  return typestr.starts_with('V') ? Element() : Element(row_with(&Row::typestr, typestr));
}

Element Element::of(Kind kind) {
  const Element element = named(label_of(kind));
  return element.row_ == kOther ? Element() : element;
}

Element Element::of_either_sign() const {
  Element loose = *this;
  loose.either_sign_ = true;
  return loose;
}

bool Element::fits(Element given) const {
  const Row& ours = kRows[row_];
  if (holds_integers(ours) && ours.bits == 8) return true;
  const Row& theirs = kRows[given.row_];
  const bool any_sign = ours.code == kBool || (either_sign_ && holds_integers(ours));
  return any_sign && holds_integers(theirs) && theirs.bits == ours.bits;
}

std::string_view Element::name() const { return kRows[row_].name; }

}  // namespace kernlaunch
