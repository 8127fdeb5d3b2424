// The C++ core on the dry-run driver, whose calls return at once.
#include <benchmark/benchmark.h>

#include "launcher/device.h"
#include "launcher/plan.h"
#include "launcher/tensor_map.h"
#include "signature/triton_type.h"

extern "C" void kernlaunchDryRunSetInstant(int on);

namespace kernlaunch {
namespace {

void start() {
  ensure_context(0);
  kernlaunchDryRunSetInstant(1);
}

LaunchPlan make_plan(std::int64_t params) {
  Signature signature;
  for (std::int64_t i = 0; i < params; ++i) {
    signature.append(parse_triton_type(i % 3 ? "i32" : "*fp16").kind);
  }
  return {signature, {.threads = 128}};
}

void bare_driver_call(benchmark::State& state) {
  start();
  const CUlaunchConfig config{1, 1, 1, 128, 1, 1, 0, nullptr, nullptr, 0};
  while (state.KeepRunning()) driver().LaunchKernelEx(&config, nullptr, nullptr, nullptr);
}

void launch(benchmark::State& state) {
  start();
  const LaunchPlan plan = make_plan(state.range(0));
  while (state.KeepRunning()) {
    Frame frame(plan.frame_words());
    plan.launch(nullptr, {8, 1, 1}, nullptr, frame.data());
  }
}

void parse_and_plan(benchmark::State& state) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(make_plan(state.range(0)));
}

void encode_tensor_map(benchmark::State& state) {
  start();
  CUtensorMap map{};
  const TensorMapFormat format{CU_TENSOR_MAP_DATA_TYPE_FLOAT16, {}, 2, {64, 64}};
  GlobalTensor tensor{4096, 2, {512, 256}, {256, 1}, false};
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(tensor);
    encode_tiled(map, format, tensor);
  }
}

BENCHMARK(bare_driver_call);
BENCHMARK(launch)->Arg(2)->Arg(16)->Arg(42)->Arg(1000);
BENCHMARK(parse_and_plan)->Arg(2)->Arg(16)->Arg(42)->Arg(1000);
BENCHMARK(encode_tensor_map);

}  // namespace
}  // namespace kernlaunch
