// Kernels loaded into one context, for Triton, which keeps the handles and says when to unload.
#pragma once

#include <string>

#include "launcher/lifetime.h"

namespace kernlaunch {

struct LoadedKernel {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  int registers = 0;
  int local_bytes = 0;
  int max_threads = 0;
};

struct SharedMemoryRequest {
  int bytes = 0;
  bool oversized = false;  // use the driver's oversized mode where it has one
};

// Loads `image` into the current context, which is on `device`, and allows the kernel its shared
// memory. Leaves nothing loaded when it throws.
LoadedKernel load_kernel(const std::string& name, const void* image, SharedMemoryRequest shared,
                         int device);

// Unloads the module now, or once no capture is under way and no graph has its kernel.
void unload_module(CUmodule module);

// Keeps the function's module loaded for as long as the capture's graph lives.
void keep_for_capture(CUfunction function, const Capture& capture);

// Allows clusters of more than eight blocks.
void allow_large_clusters(CUfunction function);

int max_active_clusters(CUfunction function, int shared_bytes, unsigned cluster_size);

}  // namespace kernlaunch
