// Libraries, whose kernels belong to no context. Each is a module on every device.
#include <numeric>

#include "dryrun/device.h"
#include "dryrun/module.h"
#include "dryrun/stream.h"

namespace dryrun {
namespace {

struct Library {
  std::vector<Module> modules;
  std::map<std::string, CUkernel> kernels;
};

using Libraries = Handles<CUlibrary, Library>;

// A function for each device. The handles lie apart from functions', since a launch takes either.
using Kernels = Handles<CUkernel, std::vector<CUfunction>, 0x7000'0000'0000>;

CUfunction on_device(CUkernel kernel, int device) {
  require_device(device);
  return Kernels::get(kernel).at(device);
}

}  // namespace

CUfunction function_for(CUfunction function_or_kernel, int device) {
  const auto kernel = reinterpret_cast<CUkernel>(function_or_kernel);
  return Kernels::contains(kernel) ? on_device(kernel, device) : function_or_kernel;
}

DRYRUN_API CUresult cuLibraryLoadData(CUlibrary* result, const void* data, CUjit_option*, void**,
                                      unsigned, CUlibraryOption*, void**, unsigned) {
  return call([&] {
    require_started();
    require(result && data);
    const Image image = read_image(data);
    Library library;
    for (int device = 0; device < device_count(); ++device)
      library.modules.push_back(load_on(device, image));
    for (const auto& [name, info] : image.kernels) {
      std::vector<CUfunction> functions;
      functions.reserve(library.modules.size());
      for (const Module& module : library.modules) functions.push_back(module.at(name));
      library.kernels[name] = Kernels::add(std::move(functions));
    }
    record("load", library.modules[0]);
    *result = Libraries::add(std::move(library));
  });
}

DRYRUN_API CUresult cuLibraryUnload(CUlibrary handle) {
  return call([&] {
    require_started();
    const Library& library = Libraries::get(handle, CUDA_ERROR_INVALID_VALUE);
    forbid_unloading_during_capture();
    record("unload", library.modules[0]);
    for (const Module& module : library.modules) unload(module);
    for (const auto& [name, kernel] : library.kernels) Kernels::remove(kernel);
    Libraries::remove(handle);
  });
}

DRYRUN_API CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return call([&] {
    require(name != nullptr);
    require(Libraries::get(library).kernels.contains(name), CUDA_ERROR_NOT_FOUND);
    out(kernel) = Libraries::get(library).kernels.at(name);
  });
}

DRYRUN_API CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return call([&] { out(function) = on_device(kernel, current_context().device); });
}

DRYRUN_API CUresult cuKernelGetAttribute(int* value, CUfunction_attribute which, CUkernel kernel,
                                         CUdevice device) {
  return call([&] { must(cuFuncGetAttribute(value, which, on_device(kernel, device))); });
}

DRYRUN_API CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel kernel,
                                         CUdevice device) {
  return call([&] { must(cuFuncSetAttribute(on_device(kernel, device), which, value)); });
}

DRYRUN_API CUresult cuFuncGetParamInfo(CUfunction function, std::size_t index, std::size_t* offset,
                                       std::size_t* size) {
  return call([&] {
    const KernelInfo& info = Functions::get(function).info;
    require(index < info.param_sizes.size());
    // PTX is not assembled here, so its parameters are taken to have no gaps.
    const auto sizes = info.param_sizes.begin();
    out(offset) = info.param_offsets.empty() ? std::accumulate(sizes, sizes + index, std::size_t{0})
                                             : info.param_offsets[index];
    if (size) *size = info.param_sizes[index];
  });
}

DRYRUN_API CUresult cuKernelGetParamInfo(CUkernel kernel, std::size_t index, std::size_t* offset,
                                         std::size_t* size) {
  return call([&] { must(cuFuncGetParamInfo(on_device(kernel, 0), index, offset, size)); });
}

}  // namespace dryrun
