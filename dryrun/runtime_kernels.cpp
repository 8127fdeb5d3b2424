// Kernels that are compiled into a library, such as torch's own. Their names and shapes are
// recorded. Their images are never read, so their parameters are not known.
#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "dryrun/device.h"
#include "dryrun/limit.h"
#include "dryrun/memory.h"
#include "dryrun/runtime.h"
#include "dryrun/stream.h"
#include "dryrun/trace.h"

namespace dryrun {
namespace {

using KernelNames = std::unordered_map<const void*, const char*>;

// What `<<<...>>>` pushes. Evaluating one launch's arguments may make another launch.
thread_local std::vector<cudaLaunchConfig_t> configurations;

// torch sizes the results of nonzero, unique and masked indexing by a count from one of CUB's
// kernels. Left as it was, in reused memory, that count could be billions, and printing a tensor
// would then exhaust the host. So it is written, as zero.
void clear_count(std::string_view kernel, void** args) {
  constexpr std::array<std::pair<std::string_view, int>, 2> kCountParameter{
      {{"DeviceReduceSingleTileKernel", 1}, {"DeviceCompactInitKernel", 2}}};
  for (const auto& [name, index] : kCountParameter) {
    if (!args || kernel.find(name) == std::string_view::npos) continue;
    const std::uint64_t address = *static_cast<const std::uint64_t*>(args[index]);
    const Allocation* block = find_allocation(address);
    if (!block) return;
    const std::size_t size = std::min(sizeof(std::int64_t), block->base + block->size - address);
    std::memset(reinterpret_cast<void*>(address), 0, size);
  }
}

CUresult launch(const void* kernel, dim3 grid, dim3 block, void** args, cudaStream_t stream) {
  const auto name = immortal<KernelNames>().find(kernel);
  if (name == immortal<KernelNames>().end()) return refuse("launching an unregistered kernel");
  require(grid.x && grid.y && grid.z && block.x && block.y && block.z);
  spend_launch();
  if (Graph* graph = enqueue(stream)) {
    graph->add(CU_GRAPH_NODE_TYPE_KERNEL);
  } else {
    clear_count(name->second, args);
  }
  Record()
      .text("event", "library_launch")
      .text("kernel", name->second)
      .number("stream", reinterpret_cast<std::int64_t>(stream))
      .dims("grid", {grid.x, grid.y, grid.z})
      .dims("block", {block.x, block.y, block.z})
      .write();
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc's generated code calls these names.
DRYRUN_API void** __cudaRegisterFatBinary(void* fatbin) { return static_cast<void**>(fatbin); }
DRYRUN_API void __cudaRegisterFatBinaryEnd(void**) {}
DRYRUN_API void __cudaUnregisterFatBinary(void**) {}
DRYRUN_API void __cudaRegisterVar() {}
DRYRUN_API char __cudaInitModule(void**) { return 1; }

DRYRUN_API void __cudaRegisterFunction(void**, const char* stub, char*, const char* name) {
  const std::lock_guard lock(model_mutex());
  immortal<KernelNames>()[stub] = name;
}

DRYRUN_API unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared,
                                                cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream, nullptr, 0});
  return 0;
}

DRYRUN_API cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                                  cudaStream_t* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  const cudaLaunchConfig_t config = configurations.back();
  configurations.pop_back();
  *grid = config.gridDim;
  *block = config.blockDim;
  *shared = config.dynamicSmemBytes;
  *stream = config.stream;
  return cudaSuccess;
}

DRYRUN_API cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

DRYRUN_API cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** args,
                                          size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, args, shared, stream);
}
// NOLINTEND(bugprone-reserved-identifier)

DRYRUN_API cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** args,
                                        size_t, cudaStream_t stream) {
  return forward([&] { return launch(kernel, grid, block, args, stream); });
}

DRYRUN_API cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                           void** args) {
  return forward(
      [&] { return launch(kernel, out(config).gridDim, config->blockDim, args, config->stream); });
}

// Libraries size their launches by these, so they get the answers for a modest kernel.
DRYRUN_API cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void*) {
  return query([&] {
    // Only the fields that every runtime has: the caller's struct may be shorter than ours.
    std::memset(&out(result), 0, offsetof(cudaFuncAttributes, clusterDimMustBeSet));
    result->maxThreadsPerBlock = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    result->numRegs = 32;
    result->ptxVersion = result->binaryVersion = architecture();
  });
}

DRYRUN_API cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) {
  return query([] {});
}

DRYRUN_API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                              const void*,
                                                                              int threads, size_t,
                                                                              unsigned) {
  return query([&] {
    require(threads > 0);
    out(blocks) = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / threads;
  });
}

DRYRUN_API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                                     const void* kernel,
                                                                     int threads, size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, 0);
}

}  // namespace dryrun
