// The standalone API: any kernel, with no Triton.
#pragma once

#include "bindings/native/python.h"
#include "launcher/memory.h"

namespace kernlaunch {

// First among an owner's members or bases, so that it runs once the others are gone.
struct ReleasesIdle {
  ReleasesIdle() = default;
  ReleasesIdle(const ReleasesIdle&) = default;
  ReleasesIdle& operator=(const ReleasesIdle&) = default;
  ~ReleasesIdle() { release_idle(); }
};

// What a kernlaunch.Buffer is made of.
struct BufferMemory : ReleasesIdle, DeviceMemory {
  using DeviceMemory::DeviceMemory;
};

void bind_images(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_memory(nb::module_& module);

}  // namespace kernlaunch
