// The one launch path: an immutable plan per kernel, and a frame per call.
#pragma once

#include <array>
#include <cstdint>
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

// In blocks. Wider than the driver's, so that too large a grid is reported and not wrapped.
struct Grid {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;
};

struct LaunchOptions {
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  unsigned cluster = 1;  // blocks along x
  bool cooperative = false;
  bool programmatic = false;  // programmatic dependent launch
  bool oversized_shared = false;
  bool unloadable = false;  // the module may be unloaded while a graph still needs it

  bool operator==(const LaunchOptions&) const = default;
};

class LaunchPlan {
 public:
  // The driver's limit on the parameters of one kernel.
  static constexpr std::size_t kMaxParamBytes = 32764;

  // Throws std::invalid_argument when the parameters exceed kMaxParamBytes.
  LaunchPlan(Signature signature, const LaunchOptions& options);

  const Signature& signature() const { return signature_; }
  const LaunchOptions& options() const { return options_; }
  std::size_t frame_words() const { return frame_words_; }

  // Where a parameter's value goes in the frame. The driver decides where it goes on the device.
  std::size_t word_of(std::size_t param) const { return words_[param]; }

  // Needs a current context, and may block on a full queue. Throws DriverError.
  void launch(CUfunction function, const Grid& grid, CUstream stream, Word* frame) const;

 private:
  CUlaunchAttributeValue& add_attribute(CUlaunchAttributeID id);
  [[noreturn, gnu::cold]] void explain_failure(CUresult result, const Grid& grid) const;

  Signature signature_;
  LaunchOptions options_;
  std::vector<std::size_t> words_;
  std::size_t frame_words_ = 0;
  unsigned attribute_count_ = 0;
  std::array<CUlaunchAttribute, 5> attributes_{};
};

}  // namespace kernlaunch
