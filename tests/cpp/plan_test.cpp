#include "launcher/plan.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <stdexcept>

#include "launcher/device.h"
#include "launcher/error.h"
#include "launcher/module.h"
#include "launcher/submit.h"

extern "C" void kernlaunchDryRunSetInstant(int on);

namespace {
std::atomic<long> allocations{0};
}

// Counts this program's allocations. The dry-run driver has a C++ library of its own.
void* operator new(std::size_t size) { return ++allocations, std::malloc(size); }
void* operator new(std::size_t size, std::align_val_t align) {
  const auto step = static_cast<std::size_t>(align);
  return ++allocations, std::aligned_alloc(step, (size + step - 1) / step * step);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}

namespace kernlaunch {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Signature repeated(Kind kind, std::size_t count) {
  Signature signature;
  signature.append(kind, count);
  return signature;
}

LoadedKernel load_empty_kernel() {
  ensure_context(0);
  return load_kernel("k", ".version 8.0 .target sm_90 .entry k() { ret; }");
}

void launch_empty(CUfunction function, const LaunchOptions& options = {}) {
  submit({function, LaunchPlan(options), FrameLayout({}), nullptr, {}, nullptr});
}

TEST(LaunchPlan, TensorMapsAreAlignedInFramesOfAnySize) {
  for (const std::size_t before : {1, 17, 300, 3000}) {
    Signature signature = repeated(Kind::Int8, before);
    signature.append(Kind::TensorMap);
    const FrameLayout plan(signature);
    Frame frame(plan.frame_words());
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&frame[plan.word_of(before)]) % 128, 0U);
    EXPECT_EQ(plan.frame_words(), plan.word_of(before) + 16);
  }
}

TEST(LaunchPlan, RefusesMoreBytesThanTheDriverTakes) {
  EXPECT_NO_THROW(FrameLayout(repeated(Kind::Int32, 8191)));
  EXPECT_THROW(FrameLayout(repeated(Kind::Int32, 8192)), std::invalid_argument);
}

TEST(LaunchPlan, WarmLaunchAllocatesNothing) {
  CUfunction function = load_empty_kernel().function;
  for (const std::size_t count : {0, 58, 4000, 32764}) {
    const FrameLayout layout(repeated(Kind::Int8, count));
    const auto launch = [&] {
      Frame frame(layout.frame_words());
      submit({function, LaunchPlan({}), layout, frame.data(), {}, nullptr});
    };
    launch();
    kernlaunchDryRunSetInstant(1);
    const long before = allocations;
    for (int i = 0; i < 100; ++i) launch();
    const long after = allocations;
    kernlaunchDryRunSetInstant(0);
    EXPECT_EQ(after, before) << count;
  }
}

TEST(LaunchPlan, RefusedLaunchIsDescribed) {
  EXPECT_THAT([&] { launch_empty(load_empty_kernel().function, {.shared_bytes = 100'000}); },
              ThrowsMessage<DriverError>(HasSubstr("100000 bytes of shared memory")));
  EXPECT_NO_THROW(launch_empty(load_empty_kernel().function, {.shared_bytes = 10'000}));
}

TEST(LaunchPlan, UnloadedKernelIsAnError) {
  const LoadedKernel kernel = load_empty_kernel();
  unload_module(kernel.module);
  EXPECT_THAT([&] { launch_empty(kernel.function); },
              ThrowsMessage<DriverError>(HasSubstr("must both be live")));
}

}  // namespace
}  // namespace kernlaunch
