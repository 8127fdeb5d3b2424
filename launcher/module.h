// Modules in one context, for a caller that keeps the handles and says when to unload.
#pragma once

#include <string>

#include "launcher/lifetime.h"

namespace kernlaunch {

struct LoadedKernel {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

// Loads `image` into the current context. Leaves nothing loaded when it throws.
LoadedKernel load_kernel(const std::string& name, const void* image);

// Unloads the module now, or once no capture is under way and no graph has its kernel.
void unload_module(CUmodule module);

// What a graph holds to keep the function's module loaded. Null unless load_kernel() loaded it.
std::shared_ptr<Resource> module_of(CUfunction function);

// Allows clusters of more than eight blocks.
void allow_large_clusters(CUfunction function);

}  // namespace kernlaunch
