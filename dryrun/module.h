#pragma once

#include <map>
#include <string>

#include "dryrun/handles.h"
#include "dryrun/image.h"

namespace dryrun {

struct Function {
  std::string name;
  KernelInfo info;
  std::uint64_t image_hash;
  bool prints;
  int device;
  int max_dynamic_shared;
  int cache_config = CU_FUNC_CACHE_PREFER_NONE;
  bool large_clusters = false;
  int shared_mode = CU_SHARED_MEMORY_MODE_DEFAULT;

  int max_threads() const;
  int blocks_per_multiprocessor(unsigned threads, std::size_t dynamic_shared) const;
};
using Functions = Handles<CUfunction, Function>;

using Module = std::map<std::string, CUfunction>;

Image read_image(const void* image);
Module load_on(int device, const Image& image);
void unload(const Module& module);
void record(const char* event, const Module& module);

// A launch takes a library's kernel in place of a function. This gives the function on `device`.
CUfunction function_for(CUfunction function_or_kernel, int device);

// The dynamic shared memory that a launch in this mode may ask for.
int dynamic_shared_limit(const Function& function, int mode);

// Drivers know the shared-memory mode attributes from CUDA 13.2.
bool has_shared_modes();

}  // namespace dryrun
