// Finding driver functions by name and version.
#include <dlfcn.h>

#include <map>
#include <string>

#include "dryrun/call.h"

namespace dryrun {
namespace {

void* own_symbol(const std::string& name) {
  static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return dlsym(self, name.c_str());
}

// A later prototype has a later suffix. The newest is right, but for the few that changed lately.
void* find_function(const std::string& name, int version) {
  static const auto& changed = *new std::map<std::string, std::map<int, std::string>>{
      {"cuCtxGetDevice", {{0, ""}, {13000, "_v2"}}},
      {"cuCtxSynchronize", {{0, ""}, {13000, "_v2"}}},
      {"cuStreamGetCtx", {{0, ""}, {12050, "_v2"}}},
      {"cuStreamGetCaptureInfo", {{0, ""}, {11030, "_v2"}, {12030, "_v3"}}},
      {"cuGetProcAddress", {{0, ""}, {12000, "_v2"}}},
  };
  if (const auto forms = changed.find(name); forms != changed.end()) {
    return own_symbol(name + std::prev(forms->second.upper_bound(version))->second);
  }
  for (const char* suffix : {"_v4", "_v3", "_v2", ""}) {
    if (void* function = own_symbol(name + suffix)) return function;
  }
  return nullptr;
}

}  // namespace

DRYRUN_API CUresult cuGetProcAddress(const char* name, void** function, int version,
                                     cuuint64_t /*flags*/, CUdriverProcAddressQueryResult* status) {
  return call([&] {
    require(name && version >= 0);
    out(function) = find_function(name, version);
    if (status) {
      *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    }
  });
}

}  // namespace dryrun
