// What is fixed for a kernel, and so is worked out once. Each call then only fills a frame.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "launcher/driver.h"
#include "launcher/stack_buffer.h"
#include "signature/signature.h"

namespace kernlaunch {

static_assert(std::endian::native == std::endian::little,
              "narrow values sit in a word's low bytes");

// The values of one call. Each parameter starts on a word of its own.
using Word = std::uint64_t;
using Frame = StackBuffer<Word, 256, alignof(CUtensorMap)>;

// What the driver is given: the address of each parameter's value.
using ParamPointers = StackBuffer<void*, 256>;

// Where each parameter's value goes in a frame. The driver decides where it goes on the device.
class FrameLayout {
 public:
  // Throws std::invalid_argument when the parameters exceed kMaxParamBytes.
  explicit FrameLayout(Signature signature);

  const Signature& signature() const { return signature_; }
  std::size_t frame_words() const { return frame_words_; }
  std::size_t word_of(std::size_t param) const { return words_[param]; }

  void** point_into(Word* frame, ParamPointers& pointers) const {
    const std::size_t count = words_.size();
    pointers.reserve(count, 0);
    void** __restrict out = pointers.data();
    const std::size_t* __restrict words = words_.data();
    for (std::size_t i = 0; i < count; ++i) out[i] = frame + words[i];
    return out;
  }

 private:
  Signature signature_;
  std::vector<std::size_t> words_;
  std::size_t frame_words_ = 0;
};

// In blocks. Wider than the driver's, so that too large a grid is reported and not wrapped.
struct Grid {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;

  bool has_zero() const { return !x || !y || !z; }
};

inline constexpr unsigned kMaxPortableCluster = 8;

struct LaunchOptions {
  Dim3 block{1, 1, 1};
  unsigned shared_bytes = 0;
  Dim3 cluster{};  // zeros for none
  bool spread_clusters = false;
  bool cooperative = false;
  bool programmatic = false;  // programmatic dependent launch
  bool oversized_shared = false;

  bool operator==(const LaunchOptions&) const = default;
};

// Immutable, and built without allocating.
class LaunchPlan {
 public:
  explicit LaunchPlan(const LaunchOptions& options);

  const LaunchOptions& options() const { return options_; }
  std::span<const CUlaunchAttribute> attributes() const {
    return {attributes_.data(), attribute_count_};
  }

 private:
  CUlaunchAttributeValue& add_attribute(CUlaunchAttributeID id);

  LaunchOptions options_;
  unsigned attribute_count_ = 0;
  std::array<CUlaunchAttribute, 5> attributes_;
};

// "(8, 1, 1)", for messages.
std::string to_string(const Dim3& dims);

}  // namespace kernlaunch
