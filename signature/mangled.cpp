#include "signature/mangled.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/Demangle/ItaniumDemangle.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <memory_resource>
#include <type_traits>

#include "signature/own_stack.h"

namespace kernlaunch {
namespace {

namespace itanium = llvm::itanium_demangle;

// The demangler recurses once for each character at worst.
constexpr std::size_t kLongestSymbol = 8192;
constexpr std::size_t kLongestOnAnyStack = 256;
constexpr std::size_t kStackPerCharacter = 2048;

// A symbol can refer back to its own parts, so 300 characters can print as terabytes. Parsing with
// this allocator bounds the printed length without printing anything.
class MeasuringAllocator {
 public:
  void reset() { memory_.release(); }

  void* allocateNodeArray(std::size_t count) {
    return memory_.allocate((count + 1) * sizeof(void*));
  }

  template <typename T, typename... Args>
  T* makeNode(Args&&... args) {
    double length = (kPerNode + ... + length_of(args));
    if constexpr (std::is_same_v<T, itanium::ParameterPack>) {
      longest_pack_ = std::max({longest_pack_, static_cast<double>(args.size())...});
      length = kPerNode;
      for (const auto& pack : {args...}) {
        for (const itanium::Node* item : pack) length = std::max(length, length_of(item));
      }
    } else if constexpr (std::is_same_v<T, itanium::ParameterPackExpansion>) {
      length *= longest_pack_;
    } else if constexpr (std::is_same_v<T, itanium::ForwardTemplateReference>) {
      length = 1e30;  // Only conversion operators have these, and a kernel is not one.
    }
    longest_ = std::max(longest_, length);
    auto* header = static_cast<char*>(memory_.allocate(kHeader + sizeof(T), kHeader));
    new (header) double(length);
    return new (header + kHeader) T(std::forward<Args>(args)...);
  }

  double longest() const { return longest_; }

 private:
  static constexpr std::size_t kHeader = 16;  // before each node, for its length
  static constexpr double kPerNode = 4;

  template <typename Arg>
  static double length_of(const Arg& arg) {
    if constexpr (std::is_convertible_v<Arg, const itanium::Node*>) {
      const auto* node = reinterpret_cast<const char*>(static_cast<const itanium::Node*>(arg));
      return node ? *reinterpret_cast<const double*>(node - kHeader) : 0;
    } else if constexpr (std::is_same_v<Arg, itanium::NodeArray>) {
      double total = 0;
      for (const itanium::Node* item : arg) total += length_of(item);
      return total;
    } else if constexpr (requires { arg.size(); }) {
      return static_cast<double>(arg.size());
    } else {
      return 0;
    }
  }

  std::pmr::monotonic_buffer_resource memory_;
  double longest_pack_ = 1;
  double longest_ = 0;
};

bool prints_modestly(const std::string& symbol) {
  itanium::ManglingParser<MeasuringAllocator> parser(symbol.data(), symbol.data() + symbol.size());
  return parser.parse() &&
         parser.ASTAllocator.longest() < 256.0 * static_cast<double>(symbol.size());
}

std::string take(char* text) {
  const std::unique_ptr<char, decltype(&std::free)> owned(text, std::free);
  return text ? text : "";
}

// "(a<b, c>, d)" gives "a<b, c>" and "d".
std::vector<std::string_view> split(std::string_view list) {
  std::vector<std::string_view> items;
  std::size_t start = 1;
  int depth = 0;
  for (std::size_t at = 0; at < list.size(); ++at) {
    const char c = list[at];
    depth += (c == '(' || c == '<' || c == '{') - (c == ')' || c == '>' || c == '}');
    if (((c == ',' && depth == 1) || at + 1 == list.size()) && at > start) {
      items.push_back(list.substr(start, at - start));
      start = at + 2;
    }
  }
  return items;
}

std::string_view unqualified(std::string_view type) {
  for (const std::string_view qualifier : {" restrict", " volatile", " const"}) {
    if (type.ends_with(qualifier)) type.remove_suffix(qualifier.size());
  }
  return type;
}

// Structs and enums look alike here, so both stay as the image has them.
Kind kind_of(std::string_view type) {
  type = unqualified(type);
  // A pointer to an array or a function is spelt as in "float (*) [4]".
  if (type.ends_with('*') || type.ends_with('&') || type.ends_with(']') || type.ends_with(')')) {
    return Kind::Pointer;
  }
  static constexpr std::pair<std::string_view, Kind> kTypes[] = {
      {"int", Kind::Int32},
      {"unsigned int", Kind::UInt32},
      {"long", Kind::Int64},
      {"unsigned long", Kind::UInt64},
      {"long long", Kind::Int64},
      {"unsigned long long", Kind::UInt64},
      {"short", Kind::Int16},
      {"unsigned short", Kind::UInt16},
      {"signed char", Kind::Int8},
      {"unsigned char", Kind::UInt8},
      {"bool", Kind::Bool},
      {"float", Kind::Float32},
      {"double", Kind::Float64},
      {"__half", Kind::Float16},
      {"half", Kind::Float16},
      {"_Float16", Kind::Float16},
      {"__nv_bfloat16", Kind::BFloat16},
      {"std::bfloat16_t", Kind::BFloat16},
      {"CUtensorMap_st", Kind::TensorMap},
      {"char", Kind::Integer},  // whose sign depends on the host
      {"wchar_t", Kind::Integer},
      {"char8_t", Kind::UInt8},
      {"char16_t", Kind::UInt16},
      {"char32_t", Kind::UInt32},
      {"__int128", Kind::Integer},
      {"unsigned __int128", Kind::Integer},
  };
  const auto* found =
      std::ranges::find(kTypes, type, [](const auto& entry) { return entry.first; });
  return found == std::end(kTypes) ? Kind::Unknown : found->second;
}

// torch has few operations on unsigned types, so its signed ones commonly stand in for them.
Element element_of(std::string_view type) {
  type = unqualified(type);
  if (!type.ends_with('*')) return {};
  type.remove_suffix(1);
  return Element::of(kind_of(type)).of_either_sign();
}

std::optional<CppName> demangle_here(const std::string& symbol) {
  llvm::ItaniumPartialDemangler demangler;
  if (!prints_modestly(symbol) || demangler.partialDemangle(symbol.c_str()) ||
      !demangler.isFunction()) {
    return std::nullopt;
  }
  return CppName{take(demangler.getFunctionName(nullptr, nullptr)),
                 take(demangler.getFunctionParameters(nullptr, nullptr))};
}

}  // namespace

std::optional<CppName> demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestSymbol) return std::nullopt;
  if (symbol.size() <= kLongestOnAnyStack) return demangle_here(symbol);
  std::optional<CppName> cpp;
  run_on_own_stack(symbol.size() * kStackPerCharacter, [&] { cpp = demangle_here(symbol); });
  return cpp;
}

void recover_kinds(const std::string& symbol, Signature& signature) {
  const std::optional<CppName> cpp = demangle(symbol);
  if (!cpp) return;
  const std::vector<std::string_view> types = split(cpp->parameters);
  if (types.size() != signature.params.size()) {
    // Numba spreads each array over several parameters, and declares a half as .u16.
    if (std::ranges::find(types, "half") == types.end()) return;
    for (Param& param : signature.params) {
      if (param.kind == Kind::Integer && param.size == 2) param.kind = Kind::Unknown;
    }
    return;
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    Param& param = signature.params[i];
    const Param named = Param::of(kind_of(types[i]));
    if (named.size == 0 || named.size == param.size) {
      param.kind = narrow(param.kind, named.kind).value_or(param.kind);
    }
    if (param.kind == Kind::Pointer) param.element = element_of(types[i]);
  }
}

}  // namespace kernlaunch
