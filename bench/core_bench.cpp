// The C++ core on the dry-run driver, whose calls return at once.
#include <benchmark/benchmark.h>
#include <kernlaunch.h>

#include "launcher/device.h"
#include "launcher/memory.h"
#include "launcher/submit.h"
#include "launcher/tensor_map.h"
#include "signature/image.h"
#include "signature/text.h"
#include "signature/triton_type.h"

extern "C" void kernlaunchDryRunSetInstant(int on);
extern "C" unsigned long long kernlaunchDryRunLaunches();

namespace kernlaunch {
namespace {

void start() {
  ensure_context(0);
  kernlaunchDryRunSetInstant(1);
}

FrameLayout make_layout(std::int64_t params) {
  Signature signature;
  for (std::int64_t i = 0; i < params; ++i) {
    signature.append(parse_triton_type(i % 3 ? "i32" : "*fp16").kind);
  }
  return FrameLayout(signature);
}

void bare_driver_call(benchmark::State& state) {
  start();
  const CUlaunchConfig config{1, 1, 1, 128, 1, 1, 0, nullptr, nullptr, 0};
  while (state.KeepRunning()) driver().LaunchKernelEx(&config, nullptr, nullptr, nullptr);
}

void launch(benchmark::State& state) {
  start();
  const FrameLayout layout = make_layout(state.range(0));
  const LaunchPlan plan({.block = {128, 1, 1}});
  while (state.KeepRunning()) {
    Frame frame(layout.frame_words());
    submit({nullptr, plan, layout, frame.data(), {8, 1, 1}, nullptr});
  }
}

std::string make_ptx(std::int64_t kernels, std::int64_t params, std::int64_t instructions) {
  std::string text = ".version 8.0\n.target sm_80\n";
  for (std::int64_t k = 0; k < kernels; ++k) {
    text += concat(".visible .entry k", k, "(");
    for (std::int64_t i = 0; i < params; ++i) text += concat(i ? ",\n" : "\n", ".param .u64 p", i);
    text += ")\n{\n";
    for (std::int64_t i = 0; i < instructions; ++i) text += "\tfma.rn.f32 \t%f4, %f2, %f1, %f3;\n";
    text += "\tret;\n}\n";
  }
  return text;
}

// Through libkernlaunch.so, on the null stream or on another, which has to be checked for capture.
void c_api_launch(benchmark::State& state) {
  kernlaunchDryRunSetInstant(0);
  const std::string ptx = make_ptx(1, state.range(0), 0);
  kernlaunch_module* module = nullptr;
  kernlaunch_plan* plan = nullptr;
  const kernlaunch_options options{{128, 1, 1}, {}, 0, 0, 0};
  if (kernlaunch_load(ptx.data(), ptx.size(), &module) ||
      kernlaunch_plan_create(module, "k0", &options, &plan)) {
    return state.SkipWithError(kernlaunch_last_error());
  }
  const Stream stream;
  void* queue = state.range(1) ? stream.handle() : nullptr;
  const std::uint64_t value = 0;
  const std::vector<kernlaunch_arg> args(state.range(0), KERNLAUNCH_ARG(value));
  start();
  const auto before = kernlaunchDryRunLaunches();
  for (auto _ : state)
    kernlaunch_launch(plan, {8, 1, 1}, queue, args.data(), args.size());  // NOLINT
  if (kernlaunchDryRunLaunches() - before != static_cast<std::uint64_t>(state.iterations())) {
    state.SkipWithError("launches did not reach the driver");
  }
  kernlaunch_plan_free(plan);
  kernlaunch_module_free(module);
}

void read_ptx(benchmark::State& state) {
  const std::string ptx = make_ptx(state.range(0), 10, state.range(1));
  while (state.KeepRunning()) benchmark::DoNotOptimize(read_kernels(identify(ptx)));
  state.SetBytesProcessed(state.iterations() * std::ssize(ptx));
}

void parse_and_plan(benchmark::State& state) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(make_layout(state.range(0)));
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
BENCHMARK(c_api_launch)->ArgNames({"arguments", "stream"})->ArgsProduct({{4, 14}, {0, 1}});
BENCHMARK(read_ptx)
    ->ArgNames({"kernels", "lines"})
    ->Args({10, 300'000})
    ->Args({10'000, 30})
    ->Unit(benchmark::kMillisecond);
BENCHMARK(encode_tensor_map);

}  // namespace
}  // namespace kernlaunch
