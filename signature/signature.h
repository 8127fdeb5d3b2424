// What a kernel takes, as the driver sees it: a flat list of sized parameters.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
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
  // These leave the size open.
  Integer,  // of either sign
  Struct,   // or an array or a vector, by value
  IntegerOrPointer,
  Unknown,
};

inline bool is_float(Kind kind) { return kind >= Kind::Float16 && kind <= Kind::Float64; }
inline bool is_signed(Kind kind) { return kind >= Kind::Int8 && kind <= Kind::Int64; }
inline bool is_unsigned(Kind kind) { return kind >= Kind::UInt8 && kind <= Kind::UInt64; }
inline bool is_integer(Kind kind) {
  return kind == Kind::Bool || is_signed(kind) || is_unsigned(kind) || kind == Kind::Integer;
}

// The driver's limit on the parameters of one kernel.
inline constexpr std::size_t kMaxParamBytes = 32764;

// The type of an array's items, or the one that a pointer expects.
class Element {
 public:
  Element() = default;  // not known, or any

  // By NumPy's and torch's names, such as "float32". A name that is not known gives a type that
  // matches no other.
  static Element named(std::string_view name);

  // By the name after Triton's `*`. Nothing if it has no such type.
  static std::optional<Element> of_triton(std::string_view name);

  static Element of_dlpack(unsigned code, unsigned bits);

  // By the array interface's letter and size, as in "f4".
  static Element of_typestr(std::string_view typestr);

  // Not known for a kind that is not a number.
  static Element of(Kind kind);

  Element of_either_sign() const;

  bool is_known() const { return row_ != 0; }

  // A pointer to void or to bytes takes any array, and any pointer takes one of no known type.
  bool accepts(Element given) const {
    return !row_ || !given.row_ || given.row_ == row_ || fits(given);
  }

  std::string_view name() const;

 private:
  explicit Element(std::size_t row) : row_(static_cast<std::uint8_t>(row)) {}

  bool fits(Element given) const;

  std::uint8_t row_ = 0;  // in element.cpp's table
  bool either_sign_ = false;
};

struct Param {
  Kind kind = Kind::Unknown;
  std::uint32_t size = 0;
  std::optional<std::uint32_t> align{};
  std::optional<std::uint32_t> offset{};  // which depends on the architecture
  Element element{};                      // of a pointer
  std::uint32_t multiple_of = 1;          // a power of two that the compiler assumed of the value

  // For a kind that has one size.
  static Param of(Kind kind);
};

using Dim3 = std::array<std::uint32_t, 3>;

inline std::uint64_t volume(const Dim3& dims) { return std::uint64_t{dims[0]} * dims[1] * dims[2]; }

// What a kernel was compiled to assume about its launches.
struct Bounds {
  std::optional<std::uint32_t> max_threads;
  std::optional<Dim3> required_block;
  std::optional<Dim3> required_cluster;
  std::optional<std::uint32_t> max_cluster_blocks;
  bool needs_cluster = false;
  bool grid_counts_clusters = false;

  bool operator==(const Bounds&) const = default;
};

struct Signature {
  std::vector<Param> params;
  Bounds bounds{};

  void append(Kind kind, std::size_t count = 1) {
    params.insert(params.end(), count, Param::of(kind));
  }
};

bool same_sizes(const Signature& a, const Signature& b);

// Gives a cubin's signature the kinds and alignments that its PTX states, if their sizes agree.
void add_kinds(Signature& cubin, const Signature& ptx);

// The name that error messages use, such as "int32" or "a pointer".
std::string_view name_of(Kind kind);

// The name that programs see, such as "int32" or "pointer". Empty where the kind is not known.
std::string_view label_of(Kind kind);

// The more exact of two kinds that describe one parameter, or nothing if they contradict each
// other.
std::optional<Kind> narrow(Kind a, Kind b);

}  // namespace kernlaunch
