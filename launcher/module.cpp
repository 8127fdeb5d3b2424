#include "launcher/module.h"

#include <mutex>
#include <unordered_map>
#include <utility>

#include "launcher/device.h"
#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

struct Loaded {
  CUfunction function = nullptr;
  CUcontext context = nullptr;
  std::shared_ptr<Resource> captured{};  // once a graph has captured the kernel
};

// The mutex protects the maps, and is never held across a driver call.
struct Registry {
  std::mutex mutex;
  std::unordered_map<CUmodule, Loaded> loaded;
  std::unordered_map<CUfunction, CUmodule> module_of;
};

Registry& registry() {
  static auto& instance = *new Registry;  // Finalisers unload modules until the process ends.
  return instance;
}

// The last owner may be dropped on any thread, with any context or none.
void unload_from(CUcontext context, CUmodule module) {
  const ContextScope scope(context);
  check(driver().ModuleUnload(module), "unloading a module");
}

// Unloads it at the first release_idle() after the result is gone.
std::shared_ptr<Resource> unload_later(CUcontext context, CUmodule module) {
  return std::make_shared<Resource>([context, module] { unload_from(context, module); });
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
  CUcontext context = nullptr;
  try {
    context = owning_context();
    check(driver().ModuleLoadData(&kernel.module, image), "loading its image");
    check(driver().ModuleGetFunction(&kernel.function, kernel.module, name.c_str()),
          "finding it in its image");
    kernel.registers = function_attribute(kernel.function, CU_FUNC_ATTRIBUTE_NUM_REGS);
    kernel.local_bytes = function_attribute(kernel.function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    kernel.max_threads =
        function_attribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    allow_shared_memory(kernel.function, shared, device);
  } catch (const DriverError& error) {
    if (kernel.module) unload_later(context, kernel.module);
    release_idle();
    throw DriverError(error.code(), concat(name, ": ", error.detail()));
  }
  const std::lock_guard lock(registry().mutex);
  registry().module_of[kernel.function] = kernel.module;
  registry().loaded[kernel.module] = {kernel.function, context};
  return kernel;
}

void unload_module(CUmodule module) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  Loaded loaded;
  if (const auto known = all.loaded.extract(module)) loaded = std::move(known.mapped());
  all.module_of.erase(loaded.function);
  lock.unlock();
  const bool captured = std::exchange(loaded.captured, nullptr) != nullptr;
  const bool deferred = captured || may_be_capturing();
  if (deferred && !captured) unload_later(loaded.context, module);
  release_idle();
  try {
    if (!deferred) unload_from(loaded.context, module);
  } catch (const DriverError& error) {
    if (error.code() != CUDA_ERROR_DEINITIALIZED) throw;
  }
}

void keep_for_capture(CUfunction function, const Capture& capture) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  const auto known = all.module_of.find(function);
  if (known == all.module_of.end()) return;
  Loaded& loaded = all.loaded.at(known->second);
  if (!loaded.captured) loaded.captured = unload_later(loaded.context, known->second);
  const std::shared_ptr<Resource> resource = loaded.captured;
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
