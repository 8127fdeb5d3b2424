#include "launcher/module.h"

#include <mutex>
#include <unordered_map>

#include "launcher/device.h"
#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

// The mutex protects the maps, and is never held across a driver call.
struct Registry {
  std::mutex mutex;
  std::unordered_map<CUmodule, CUfunction> function_of;
  std::unordered_map<CUfunction, CUmodule> module_of;
  // Only for modules that a graph has captured, and until they are asked to unload.
  std::unordered_map<CUmodule, std::shared_ptr<Resource>> captured;
};

Registry& registry() {
  static auto& instance = *new Registry;  // Finalisers unload modules until the process ends.
  return instance;
}

int function_attribute(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  check(driver().FuncGetAttribute(&value, attribute, function), "reading the kernel's attributes");
  return value;
}

void set_dynamic_shared_limit(CUfunction function, int bytes) {
  check(driver().FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes),
        "raising the shared memory limit");
}

void allow_shared_memory(CUfunction function, SharedMemoryRequest shared, int device) {
  if (shared.bytes <= kDefaultSharedLimit) return;
  const int limit = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (limit <= kDefaultSharedLimit) return;
  if (shared.oversized &&
      driver().FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE,
                                CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY) ==
          CUDA_SUCCESS) {
    return;
  }
  check(driver().FuncSetCacheConfig(function, CU_FUNC_CACHE_PREFER_SHARED),
        "preferring shared memory");
  set_dynamic_shared_limit(
      function, limit - function_attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
}

}  // namespace

LoadedKernel load_kernel(const std::string& name, const void* image, SharedMemoryRequest shared,
                         int device) {
  release_idle();
  LoadedKernel kernel;
  try {
    check(driver().ModuleLoadData(&kernel.module, image), "loading its image");
    check(driver().ModuleGetFunction(&kernel.function, kernel.module, name.c_str()),
          "finding it in its image");
    kernel.registers = function_attribute(kernel.function, CU_FUNC_ATTRIBUTE_NUM_REGS);
    kernel.local_bytes = function_attribute(kernel.function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    kernel.max_threads =
        function_attribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    allow_shared_memory(kernel.function, shared, device);
  } catch (const DriverError& error) {
    if (kernel.module) driver().ModuleUnload(kernel.module);
    throw DriverError(error.code(), concat(name, ": ", error.detail()));
  }
  const std::lock_guard lock(registry().mutex);
  registry().module_of[kernel.function] = kernel.module;
  registry().function_of[kernel.module] = kernel.function;
  return kernel;
}

void unload_module(CUmodule module) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  if (const auto known = all.function_of.extract(module)) all.module_of.erase(known.mapped());
  const bool captured = all.captured.erase(module);
  lock.unlock();
  release_idle();
  if (captured) return;
  const CUresult result = driver().ModuleUnload(module);
  if (result != CUDA_ERROR_DEINITIALIZED) check(result, "unloading a module");
}

void keep_for_capture(CUfunction function, const Capture& capture) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  const auto known = all.module_of.find(function);
  if (known == all.module_of.end()) return;
  std::shared_ptr<Resource>& kept = all.captured[known->second];
  if (!kept)
    kept = std::make_shared<Resource>([module = known->second] { driver().ModuleUnload(module); });
  const std::shared_ptr<Resource> resource = kept;
  lock.unlock();
  resource->use(capture);
}

void allow_large_clusters(CUfunction function) {
  check(driver().FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
        "allowing clusters of more than 8 blocks");
}

int max_active_clusters(CUfunction function, int shared_bytes, unsigned cluster_size) {
  set_dynamic_shared_limit(function, shared_bytes);
  allow_large_clusters(function);
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {cluster_size, 1, 1};
  const CUlaunchConfig config{
      cluster_size, 1, 1, 128, 1, 1, static_cast<unsigned>(shared_bytes), nullptr, &cluster, 1};
  int clusters = 0;
  check(driver().OccupancyMaxActiveClusters(&clusters, function, &config), "counting clusters");
  return clusters;
}

}  // namespace kernlaunch
