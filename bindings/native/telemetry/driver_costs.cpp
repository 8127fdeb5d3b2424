// What the driver's own calls cost, timed from C++. The first is the floor under every launch.
#include <dlfcn.h>

#include <chrono>

#include "bindings/native/cpython/objects.h"
#include "launcher/device.h"
#include "launcher/error.h"
#include "launcher/memory.h"
#include "launcher/tensor_map.h"

namespace kernlaunch {
namespace {

constexpr int kBatch = 200;  // Fewer than fill the driver's queue.

// Nothing else needs these, so they are not in the driver table.
#define EXPORTED_NAME(name) #name
#define GRAPH_CALL(name, ...) \
  check(find<decltype(&name)>(EXPORTED_NAME(name))(__VA_ARGS__), "timing " #name)

template <typename Function>
Function find(const char* name) {
  static void* const library = dlopen(driver().path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  const auto function = reinterpret_cast<Function>(dlsym(library, name));
  if (!function) throw_driver_error(CUDA_ERROR_NOT_FOUND, name);
  return function;
}

template <typename Body>
double seconds_each(int count, Body body) {
  synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

// `handle` is a Triton kernel with no arguments and four warps.
double time_bare_launch(std::uintptr_t handle, int count) {
  std::uint64_t null = 0;
  std::array<void*, 2> params{&null, &null};
  const CUlaunchConfig config{1, 1, 1, 128, 1, 1, 0, nullptr, nullptr, 0};
  return seconds_each(count, [&] {
    check(driver().LaunchKernelEx(&config, reinterpret_cast<CUfunction>(handle), params.data(),
                                  nullptr),
          "launching");
  });
}

nb::dict time_driver(std::uintptr_t handle) {
  std::uint64_t null = 0;
  std::array<void*, 2> params{&null, &null};
  CUDA_KERNEL_NODE_PARAMS kernel{};
  kernel.func = reinterpret_cast<CUfunction>(handle);
  kernel.gridDimX = kernel.gridDimY = kernel.gridDimZ = kernel.blockDimY = kernel.blockDimZ = 1;
  kernel.blockDimX = 128;
  kernel.kernelParams = params.data();
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  CUgraphExec executable = nullptr;
  GRAPH_CALL(cuGraphCreate, &graph, 0);
  for (int i = 0; i < kBatch; ++i) {
    CUgraphNode previous = node;
    GRAPH_CALL(cuGraphAddKernelNode, &node, graph, i ? &previous : nullptr, i ? 1 : 0, &kernel);
  }
  GRAPH_CALL(cuGraphInstantiate, &executable, graph, 0);
  GRAPH_CALL(cuGraphLaunch, executable, nullptr);  // The first one uploads it.
  const auto launch = find<decltype(&cuGraphLaunch)>("cuGraphLaunch");
  const auto update =
      find<decltype(&cuGraphExecKernelNodeSetParams)>("cuGraphExecKernelNodeSetParams_v2");

  nb::dict costs;
  costs["launch"] = time_bare_launch(handle, kBatch);
  costs["graph launch, per node"] =
      seconds_each(2, [&] { check(launch(executable, nullptr), "launching a graph"); }) / kBatch;
  costs["graph node update"] =
      seconds_each(kBatch, [&] { check(update(executable, node, &kernel), "updating a graph"); });
  GRAPH_CALL(cuGraphExecDestroy, executable);
  GRAPH_CALL(cuGraphDestroy, graph);
  if (architecture_of(context_device()) >= 90) {
    const DeviceMemory memory(1 << 16);
    const TensorMapFormat format{
        CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_SWIZZLE_NONE, 1, {64, 64}};
    const GlobalTensor tensor{memory.address(), 2, {256, 256}, {256, 1}, false};
    CUtensorMap map;
    costs["tensor map encoding"] = seconds_each(kBatch, [&] { encode_tiled(map, format, tensor); });
  }
  return costs;
}

}  // namespace

void bind_driver_costs(nb::module_& module) {
  module.def("time_bare_launch", time_bare_launch);
  module.def("time_driver", time_driver);
}

}  // namespace kernlaunch
