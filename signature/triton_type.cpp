#include "signature/triton_type.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <stdexcept>
#include <string>
#include <utility>

#include "signature/text.h"

namespace kernlaunch {
namespace {

constexpr std::pair<std::string_view, Kind> kValueTypes[] = {
    {"i32", Kind::Int32},     {"i64", Kind::Int64},
    {"fp32", Kind::Float32},  {"u1", Kind::Bool},
    {"i1", Kind::Int8},       {"i8", Kind::Int8},
    {"i16", Kind::Int16},     {"u8", Kind::UInt8},
    {"u16", Kind::UInt16},    {"u32", Kind::UInt32},
    {"u64", Kind::UInt64},    {"fp16", Kind::Float16},
    {"bf16", Kind::BFloat16}, {"f32", Kind::Float32},
    {"fp64", Kind::Float64},  {"nvTmaDesc", Kind::TensorMap},
};

[[noreturn]] void refuse(std::string_view text, std::string_view why) {
  throw std::invalid_argument("has the type '" + std::string(text) + "', " + std::string(why));
}

unsigned descriptor_rank(std::string_view text) {
  const auto open = text.find('[');
  const auto close = text.find(']', open);
  if (close == std::string_view::npos) refuse(text, "which gives no block shape");
  auto rank = static_cast<unsigned>(std::ranges::count(text.substr(open, close - open), ',') + 1);

  // An im2col block is always two-dimensional, so the type states its tensor's rank.
  constexpr std::string_view kInputRank = ",input_rank=";
  if (const auto at = text.find(kInputRank); at != std::string_view::npos) {
    rank = 0;
    std::from_chars(text.data() + at + kInputRank.size(), text.data() + text.size(), rank);
  }
  if (rank < 1 || rank > kMaxDescriptorRank) refuse(text, "and a descriptor's rank is 1 to 5");
  return rank;
}

std::uint32_t stated_multiple(std::string_view text, std::string_view digits) {
  std::uint32_t multiple = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), multiple);
  if (parsed.ptr != digits.data() + digits.size() || !std::has_single_bit(multiple)) {
    refuse(text, "and what follows ':' must be a power of two");
  }
  return multiple;
}

Element stated_element(std::string_view text, std::string_view pointee) {
  if (pointee.starts_with('k')) pointee.remove_prefix(1);  // Triton's mark for const
  const std::optional<Element> element = Element::of_triton(pointee);
  if (!element) refuse(text, "which points to no type of Triton's. Write *void to take any array");
  return *element;
}

// Its size is 0 where the type cannot be that of `param`.
Param parse_stated(std::string_view type, const Param& param) {
  if (type == concat("bytes[", param.size, ']')) return {Kind::Struct, param.size};
  if (type == concat('x', param.size * 8)) return {Kind::Integer, param.size};
  if (type.starts_with("bytes[") || type.starts_with('x')) return {};
  if (type == "i1") return Param::of(Kind::Bool);  // Triton's launchers let any int8 through.
  const TritonType parsed = parse_triton_type(type);
  return parsed.form == TritonType::Form::Value ? Param::of(parsed.kind) : Param{};
}

Param with_stated_type(Param param, std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view type = text.substr(0, colon);
  const Param stated = parse_stated(type, param);
  const std::optional<Kind> kind = narrow(param.kind, stated.kind);
  if (stated.size != param.size || !kind) {
    refuse(text,
           concat("and in the image it has ", param.size, " bytes and is ", name_of(param.kind)));
  }
  param.kind = *kind;
  if (*kind == Kind::Pointer) param.element = stated_element(text, type.substr(1));
  if (colon != std::string_view::npos) {
    if (*kind != Kind::Pointer && !(is_integer(*kind) && param.size <= 8)) {
      refuse(text, "and only a pointer or an integer can be a multiple");
    }
    param.multiple_of = stated_multiple(text, text.substr(colon + 1));
  }
  return param;
}

void append_extents(Signature& signature, unsigned rank) {
  signature.append(Kind::Int32, rank);
  signature.append(Kind::Int64, rank);
}

}  // namespace

TritonType parse_triton_type(std::string_view text) {
  using Form = TritonType::Form;
  if (text == "constexpr") return {};
  if (text.starts_with('*')) return {.form = Form::Value, .kind = Kind::Pointer};
  for (const auto& [name, kind] : kValueTypes) {
    if (name == text) return {.form = Form::Value, .kind = kind};
  }
  if (text.starts_with("tensordesc<") || text.starts_with("tensordesc_im2col<")) {
    return {.form = Form::Descriptor, .rank = descriptor_rank(text)};
  }
  refuse(text, "which cannot be passed to a kernel");
}

Signature with_stated_types(const Signature& image, std::string_view text, Signature earlier) {
  std::vector<std::string> types;
  std::istringstream stream{std::string(text)};
  for (std::string type; std::getline(stream >> std::ws, type, ',');) {
    types.push_back(type.substr(0, type.find_last_not_of(" \t\r\n") + 1));
  }
  if (types.size() != image.params.size()) {
    throw std::invalid_argument(concat("the signature lists ", types.size(),
                                       " parameters, and the image has ", image.params.size()));
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    try {
      if (types[i] != "_") earlier.params[i] = with_stated_type(image.params[i], types[i]);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(concat("the signature's parameter ", i, ' ', error.what()));
    }
  }
  return earlier;
}

void append_encoded_descriptor(Signature& signature, unsigned rank) {
  signature.append(Kind::TensorMap);
  append_extents(signature, rank);
}

void append_decomposed_descriptor(Signature& signature, unsigned rank, unsigned flags) {
  signature.append(Kind::Pointer);
  signature.append(Kind::Int64, std::size_t{2} * rank);
  signature.append(Kind::Bool, flags);
  append_extents(signature, rank);
}

}  // namespace kernlaunch
