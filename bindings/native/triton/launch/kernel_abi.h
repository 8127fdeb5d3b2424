// How any kernel that Triton compiled is launched: its block, its clusters and its scratch memory.
#pragma once

#include "bindings/native/cpython/objects.h"
#include "launcher/plan.h"

namespace kernlaunch {

// Triton ends each kernel's parameters with two pointers: global and then profile scratch.
inline constexpr std::size_t kScratchParams = 2;

class KernelAbi {
 public:
  struct Scratch {
    std::int64_t size;  // for each block
    std::int64_t align;
  };

  // `spec` is a kernlaunch._triton.spec.Spec.
  explicit KernelAbi(nb::handle spec);

  const LaunchOptions& options() const { return options_; }

  // The options for the warps, blocks per cluster and shared memory that a caller states.
  LaunchOptions options_for(Word warps, Word ctas, Word shared) const;

  // Each of Triton's programs is one cluster, along x.
  static Grid blocks(const Grid& programs, const LaunchOptions& options) {
    return {programs.x * (options.spread_clusters ? options.cluster[0] : 1), programs.y,
            programs.z};
  }

  const Scratch& scratch(std::size_t which) const { return scratch_[which]; }

  // A Python int, as the product can pass 64 bits.
  nb::object scratch_bytes(std::size_t which, const Grid& programs) const;

 private:
  bool allows_oversized_shared_;
  std::int64_t num_ctas_;
  std::array<Scratch, kScratchParams> scratch_;
  LaunchOptions options_;
};

}  // namespace kernlaunch
