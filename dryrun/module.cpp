#include "dryrun/module.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>

#include "dryrun/device.h"
#include "dryrun/limit.h"
#include "dryrun/stream.h"

namespace dryrun {
namespace {

using Modules = Handles<CUmodule, Module>;

int optin_limit(const Function& function) {
  return attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
         function.info.static_shared;
}

int default_limit(const KernelInfo& info) {
  return attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK) - info.static_shared;
}

// Registers go to whole warps, 256 at a time.
int warps_by_registers(const KernelInfo& info) {
  return 65536 / ((std::max(info.registers, 1) * 32 + 255) / 256 * 256) / 4 * 4;
}

}  // namespace

int Function::max_threads() const {
  return std::min(static_cast<int>(info.max_threads), warps_by_registers(info) * 32);
}

int Function::blocks_per_multiprocessor(unsigned threads, std::size_t dynamic_shared) const {
  const auto warps = static_cast<int>((threads + 31) / 32);
  const int shared = static_cast<int>(dynamic_shared) + info.static_shared +
                     attribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  return std::min({attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
                   attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / 32 / warps,
                   attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / shared,
                   warps_by_registers(info) / warps});
}

int dynamic_shared_limit(const Function& function, int mode) {
  if (mode == CU_SHARED_MEMORY_MODE_DEFAULT) mode = function.shared_mode;
  if (mode == CU_SHARED_MEMORY_MODE_DEFAULT) return function.max_dynamic_shared;
  return mode == CU_SHARED_MEMORY_MODE_REQUIRE_PORTABLE ? default_limit(function.info)
                                                        : optin_limit(function);
}

void record(const char* event, const Module& module) {
  std::vector<std::string> names;
  for (const auto& [name, function] : module) names.push_back(name);
  Record().text("event", event).texts("kernels", names).write();
}

Image read_image(const void* image) {
  spend_other_call();
  const auto* data = static_cast<const char*>(image);
  if (std::strncmp(data, "\177ELF", 4) == 0) return read_cubin(data, architecture());
  if (std::strncmp(data, "\x50\xed\x55\xba", 4) == 0) {
    return read_image(choose_from_fatbin(data, architecture()).c_str());
  }
  return read_ptx(data, architecture());
}

Module load_on(int device, const Image& image) {
  Module module;
  for (const auto& [name, info] : image.kernels) {
    module[name] =
        Functions::add({name, info, image.hash, image.prints, device, default_limit(info)});
  }
  return module;
}

void unload(const Module& module) {
  for (const auto& [name, function] : module) Functions::remove(function);
}

bool has_shared_modes() { return driver_version() >= 13020; }

DRYRUN_API CUresult cuModuleLoadData(CUmodule* module, const void* data) {
  return call([&] {
    const int device = current_context().device;
    require(module && data);
    *module = Modules::add(load_on(device, read_image(data)));
    record("load", Modules::get(*module));
  });
}

DRYRUN_API CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return call([&] {
    require(path != nullptr);
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), CUDA_ERROR_FILE_NOT_FOUND);
    const std::string bytes{std::istreambuf_iterator<char>(file), {}};
    must(cuModuleLoadData(module, bytes.c_str()));
  });
}

DRYRUN_API CUresult cuModuleUnload(CUmodule module) {
  return call([&] {
    require_started();
    require(current_device() >= 0, CUDA_ERROR_INVALID_CONTEXT);
    Modules::get(module);
    forbid_unloading_during_capture();
    record("unload", Modules::get(module));
    unload(Modules::get(module));
    Modules::remove(module);
  });
}

DRYRUN_API CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call([&] {
    current_context();
    require(name != nullptr);
    require(Modules::get(module).contains(name), CUDA_ERROR_NOT_FOUND);
    out(function) = Modules::get(module).at(name);
  });
}

DRYRUN_API CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction handle) {
  return call([&] {
    const Function& function = Functions::get(handle);
    const std::map<CUfunction_attribute, int> known{
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.max_threads()},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.info.static_shared},
        {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function.info.local_bytes},
        {CU_FUNC_ATTRIBUTE_NUM_REGS, function.info.registers},
        {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function.max_dynamic_shared},
    };
    if (!known.contains(which)) must(refuse("reading function attribute " + std::to_string(which)));
    out(value) = known.at(which);
  });
}

DRYRUN_API CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute which, int value) {
  return call([&] {
    Function& function = Functions::get(handle);
    switch (which) {
      case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        require(value >= 0 && value <= optin_limit(function));
        function.max_dynamic_shared = value;
        break;
      case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
        function.large_clusters = value != 0;
        break;
      case CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE:
        require(has_shared_modes());
        function.shared_mode = value;
        break;
      default:
        must(refuse("setting function attribute " + std::to_string(which)));
    }
  });
}

DRYRUN_API CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) {
  return call([&] { Functions::get(function).cache_config = config; });
}

DRYRUN_API CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function,
                                                                int threads, std::size_t shared) {
  return call([&] {
    require(threads > 0);
    out(blocks) = Functions::get(function).blocks_per_multiprocessor(threads, shared);
  });
}

}  // namespace dryrun
