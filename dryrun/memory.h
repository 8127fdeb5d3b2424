// Device memory is host memory at fixed addresses, so that two runs give the same trace.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dryrun {

struct Allocation {
  enum class Type { Device, Pinned, Registered };

  Type type;
  int device;
  std::uint64_t base;
  std::size_t size;
  std::uint64_t device_base;  // differs from `base` for registered memory, as it may on a GPU
};

const Allocation* find_allocation(std::uint64_t address);

}  // namespace dryrun
