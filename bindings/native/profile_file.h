// What one process's profile file holds. It is read back by the same build, so it has no version.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "bindings/native/counters.h"

namespace kernlaunch {

struct ProfileFile {
  static constexpr std::size_t kKernels = 2048;  // The last one stands for all that come later.
  static constexpr std::size_t kEvents = 1 << 17;
  static constexpr unsigned kStepBits = 4;  // 16 buckets for each doubling
  static constexpr std::size_t kBuckets = 40 << kStepBits;

  static std::size_t bucket_of(std::uint64_t ticks) {
    const unsigned shift = std::bit_width(ticks >> (kStepBits + 1));
    return std::min<std::size_t>((shift << kStepBits) + (ticks >> shift), kBuckets - 1);
  }

  // The fewest ticks that fall in the bucket.
  static std::uint64_t floor_of(std::size_t bucket) {
    const unsigned shift = std::max<std::size_t>(bucket >> kStepBits, 1) - 1;
    return std::uint64_t{bucket - (shift << kStepBits)} << shift;
  }

  struct Kernel {
    std::array<char, 512> name;
    std::uint64_t launches, total, callbacks, driver;  // of warm calls, in ticks
    std::uint64_t cold_calls, cold_total;
    FallbackCounts fallbacks;
    std::array<std::uint64_t, kBuckets> histogram;
  };

  struct Event {
    std::uint64_t start, total;
    std::uint32_t callbacks, driver, thread;
    std::uint16_t kernel, cold;
  };

  std::uint64_t kernel_count;
  std::uint64_t event_count;  // Only the last kEvents are kept.
  std::array<Kernel, kKernels> kernels;
  std::array<Event, kEvents> events;
};

}  // namespace kernlaunch
