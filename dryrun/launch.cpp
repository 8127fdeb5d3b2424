// Kernel launches: checked as the driver checks them, then recorded and not run.
#include <dlfcn.h>

#include <algorithm>
#include <span>

#include "dryrun/device.h"
#include "dryrun/limit.h"
#include "dryrun/module.h"
#include "dryrun/stream.h"

namespace dryrun {
namespace {

std::uint64_t volume(const Dim3& dims) { return std::uint64_t{dims[0]} * dims[1] * dims[2]; }

struct Launch {
  const Function& function;
  std::uint64_t multiprocessors;
  Dim3 grid;
  Dim3 block;
  unsigned shared;
  Dim3 cluster{};
  bool cooperative = false;
  int shared_mode = CU_SHARED_MEMORY_MODE_DEFAULT;
  Record attributes;

  Launch(const CUlaunchConfig* config, CUfunction handle, const Context& context)
      : function(Functions::get(handle)),
        multiprocessors(context.multiprocessors()),
        grid{out(config).gridDimX, config->gridDimY, config->gridDimZ},
        block{config->blockDimX, config->blockDimY, config->blockDimZ},
        shared(config->sharedMemBytes) {
    require(config->attrs || !config->numAttrs);
    for (const CUlaunchAttribute& item : std::span(config->attrs, config->numAttrs)) read(item);
    check_shape();
    check_cluster();
    require(!cooperative || volume(grid) <= resident_blocks(),
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  }

  void read(const CUlaunchAttribute& item) {
    const CUlaunchAttributeValue& value = item.value;
    switch (item.id) {
      case CU_LAUNCH_ATTRIBUTE_IGNORE:
        break;
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
        cooperative = value.cooperative != 0;
        attributes.number("cooperative", value.cooperative);
        break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        attributes.number("programmatic", value.programmaticStreamSerializationAllowed);
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
        require(volume(cluster) > 0 && architecture() >= 90, CUDA_ERROR_INVALID_CLUSTER_SIZE);
        attributes.dims("cluster", cluster);
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
        attributes.number("cluster_policy", value.clusterSchedulingPolicyPreference);
        break;
      case CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE:
        require(has_shared_modes());
        shared_mode = value.sharedMemoryMode;
        attributes.number("shared_mode", shared_mode);
        break;
      default:
        must(refuse("launch attribute " + std::to_string(item.id)));
    }
  }

  void check_shape() const {
    for (int axis = 0; axis < 3; ++axis) {
      const auto limit = [&](CUdevice_attribute x) {
        return static_cast<unsigned>(attribute(static_cast<CUdevice_attribute>(x + axis)));
      };
      require(grid.at(axis) >= 1 && grid.at(axis) <= limit(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X));
      require(block.at(axis) >= 1 && block.at(axis) <= limit(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X));
    }
    const KernelInfo& info = function.info;
    require(volume(block) <= info.max_threads);
    require(!volume(info.required_block) || block == info.required_block);
    require(volume(block) <= static_cast<unsigned>(function.max_threads()),
            CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    require(shared <= static_cast<unsigned>(dynamic_shared_limit(function, shared_mode)));
  }

  void check_cluster() {
    const Dim3& required = function.info.required_cluster;
    if (!volume(cluster)) cluster = required;
    if (!volume(cluster)) return;
    bool valid = (!volume(required) || cluster == required) &&
                 volume(cluster) <= (function.large_clusters ? 16 : 8);
    for (int axis = 0; axis < 3; ++axis) {
      valid =
          valid && (function.info.grid_counts_clusters || grid.at(axis) % cluster.at(axis) == 0);
    }
    require(valid, CUDA_ERROR_INVALID_CLUSTER_SIZE);
  }

  std::uint64_t resident_blocks() const {
    return multiprocessors * function.blocks_per_multiprocessor(volume(block), shared);
  }
};

std::string library_at(const void* address) {
  Dl_info info{};
  const std::string path = dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
  return path.substr(path.rfind('/') + 1);
}

std::vector<std::string> copy_params(const Function& function, void** params, void** extra) {
  require(!params || !extra);
  if (extra) must(refuse("passing parameters in `extra`"));
  std::vector<std::string> values;
  for (const std::size_t size : function.info.param_sizes) {
    require(params && params[values.size()]);
    values.emplace_back(static_cast<const char*>(params[values.size()]), size);
  }
  return values;
}

KernelCall call_of(const Launch& launch, const CUlaunchConfig& config, CUfunction function,
                   void** params, void** extra) {
  return {function,
          launch.grid,
          launch.block,
          launch.shared,
          {config.attrs, config.attrs + config.numAttrs},
          copy_params(launch.function, params, extra)};
}

void launch_kernel(const CUlaunchConfig* config, CUfunction handle, void** params, void** extra,
                   const void* caller) {
  current_context();
  const Context& context = stream_context(out(config).hStream);
  handle = function_for(handle, context.device);
  const Launch launch(config, handle, context);
  const Function& function = launch.function;
  require(context.device == function.device, CUDA_ERROR_INVALID_HANDLE);
  const KernelCall kernel = call_of(launch, *config, handle, params, extra);

  // The time follows from what the kernel is, so that autotuning picks the same config every run.
  // It is long, so that a benchmark that fills a fixed time makes few launches.
  const std::uint64_t seed = function.info.registers + launch.shared / 512 + volume(launch.block);
  spend_launch();
  Graph* graph = enqueue(config->hStream, 8 + static_cast<double>(seed % 61) / 16);
  if (graph) graph->add(CU_GRAPH_NODE_TYPE_KERNEL).kernel = kernel;
  primary(function.device).has_printed |= function.prints;
  count_launch();
  Record()
      .text("event", "launch")
      .text("kernel", function.name)
      .text("caller", library_at(caller))
      .text("image", hex(&function.image_hash, sizeof function.image_hash))
      .number("device", function.device)
      .number("stream", reinterpret_cast<std::int64_t>(config->hStream))
      .number("captured", graph != nullptr)
      .dims("grid", launch.grid)
      .dims("block", launch.block)
      .number("shared", launch.shared)
      .object("attributes", launch.attributes)
      .object("function", Record()
                              .number("max_dynamic_shared", function.max_dynamic_shared)
                              .number("cache_config", function.cache_config)
                              .number("large_clusters", function.large_clusters)
                              .number("shared_mode", function.shared_mode))
      .texts("params", kernel.params_in_hex())
      .write();
}

}  // namespace

std::vector<std::string> KernelCall::params_in_hex() const {
  std::vector<std::string> values;
  values.reserve(params.size());
  for (const std::string& bytes : params) values.push_back(hex(bytes.data(), bytes.size()));
  return values;
}

KernelCall check_launch(const CUlaunchConfig& config, CUfunction function, void** params,
                        void** extra) {
  return call_of(Launch(&config, function, current_context()), config, function, params, extra);
}

DRYRUN_API CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function,
                                     void** params, void** extra) {
  if (instant()) return count_launch(), CUDA_SUCCESS;
  const void* caller = __builtin_return_address(0);
  return call([=] { launch_kernel(config, function, params, extra, caller); });
}

DRYRUN_API CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz,
                                   unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                   CUstream stream, void** params, void** extra) {
  if (instant()) return count_launch(), CUDA_SUCCESS;
  const void* caller = __builtin_return_address(0);
  const CUlaunchConfig config{gx, gy, gz, bx, by, bz, shared, stream, nullptr, 0};
  return call([&] { launch_kernel(&config, function, params, extra, caller); });
}

DRYRUN_API CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function,
                                                 const CUlaunchConfig* config) {
  return call([&] {
    const Launch launch(config, function, current_context());
    require(volume(launch.cluster) > 0, CUDA_ERROR_INVALID_CLUSTER_SIZE);
    out(clusters) = static_cast<int>(launch.resident_blocks() / volume(launch.cluster));
  });
}

}  // namespace dryrun
