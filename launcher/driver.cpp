#include "launcher/driver.h"

#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

constexpr const char* kLibrary = "libcuda.so.1";

void* open_library() {
  // A second copy would not know the contexts that the process already has.
  if (void* loaded = dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD)) return loaded;

  std::string searched;
  if (const char* folder = std::getenv("TRITON_LIBCUDA_PATH"); folder && *folder) {
    if (void* library = dlopen(concat(folder, '/', kLibrary).c_str(), RTLD_NOW)) return library;
    searched += concat("\n  TRITON_LIBCUDA_PATH: ", dlerror());
  }
  if (void* library = dlopen(kLibrary, RTLD_NOW)) return library;
  const char* path = std::getenv("LD_LIBRARY_PATH");
  searched += concat("\n  LD_LIBRARY_PATH (", path ? path : "not set",
                     "), the loader's cache and the system folders: ", dlerror());
  throw DriverNotFound(
      concat("the NVIDIA driver (", kLibrary, ") was not found. Searched:", searched,
             "\nInstall the driver, or set TRITON_LIBCUDA_PATH to its folder. To run without a "
             "GPU, use `kernlaunch run --dry-run`."));
}

template <typename Function>
bool find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

template <typename Function>
void resolve(void* library, const char* name, Function& function) {
  if (!find(library, name, function)) {
    throw DriverNotFound(
        concat(kLibrary, " has no ", name, ". Install a driver for CUDA 12.0 or newer."));
  }
}

}  // namespace

const Driver* open_driver() {
  void* library = open_library();
  auto table = std::make_unique<Driver>();
#define KERNLAUNCH_RESOLVE(name, version, suffix) resolve(library, "cu" #name #suffix, table->name);
  KERNLAUNCH_DRIVER_FUNCTIONS(KERNLAUNCH_RESOLVE)
#undef KERNLAUNCH_RESOLVE
  find(library, "cuCtxFromGreenCtx", table->CtxFromGreenCtx);
  find(library, "cuKernelGetParamInfo", table->KernelGetParamInfo);
  find(library, "cuStreamGetCtx_v2", table->StreamGetContexts);

  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(table->Init), &info)) table->path = info.dli_fname;
  if (const CUresult result = table->DriverGetVersion(&table->version)) {
    throw DriverNotFound(
        concat(table->path, " is not a working driver (CUDA error ", result,
               "). If it is the toolkit's stub, take its folder off LD_LIBRARY_PATH."));
  }
  return table.release();  // Never freed: finalisers call the driver until the process ends.
}

}  // namespace kernlaunch
