// The parts of Triton's CudaUtils that load a kernel and set its attributes.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "bindings/native/torch/streams.h"
#include "launcher/module.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

using Address = std::uintptr_t;

int function_attribute(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  check(driver().FuncGetAttribute(&value, attribute, function), "reading the kernel's attributes");
  return value;
}

void set_dynamic_shared_limit(CUfunction function, int bytes) {
  check(driver().FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes),
        "raising the shared memory limit");
}

void allow_shared_memory(CUfunction function, int bytes, bool oversized, int device) {
  if (bytes <= kDefaultSharedLimit) return;
  const int limit = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (limit <= kDefaultSharedLimit) return;
  if (oversized && driver().FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE,
                                             CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY) ==
                       CUDA_SUCCESS) {
    return;
  }
  check(driver().FuncSetCacheConfig(function, CU_FUNC_CACHE_PREFER_SHARED),
        "preferring shared memory");
  set_dynamic_shared_limit(
      function, limit - function_attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
}

// Returns what Triton's does: the module, the function, registers, spilled words and the most
// threads.
auto load_binary(const std::string& name, const nb::bytes& image, int shared, int device,
                 bool oversized) {
  const char* bytes = image.c_str();
  watch_torch_captures();
  const WithoutGil unlocked;
  ensure_context(device);
  const auto [module, function] = load_kernel(name, bytes);
  try {
    const int registers = function_attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS);
    const int local_bytes = function_attribute(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    const int max_threads = function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    allow_shared_memory(function, shared, oversized, device);
    return std::tuple(reinterpret_cast<Address>(module), reinterpret_cast<Address>(function),
                      registers, local_bytes / 4, max_threads);
  } catch (const DriverError& error) {
    unload_module(module);
    throw DriverError(error.code(), concat(name, ": ", error.detail()));
  }
}

int max_active_clusters(Address handle, int shared_bytes, unsigned cluster_size) {
  const auto function = reinterpret_cast<CUfunction>(handle);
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

}  // namespace

void bind_triton_utils(nb::module_& module) {
  module.def("load_binary", load_binary, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg("oversized"));
  module.def("unload_module", [](Address handle) {
    watch_torch_captures();
    const WithoutGil unlocked;
    unload_module(reinterpret_cast<CUmodule>(handle));
  });
  module.def("max_active_clusters", max_active_clusters, nb::call_guard<WithoutGil>());
}

}  // namespace kernlaunch
