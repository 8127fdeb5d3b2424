// Device memory is host memory at fixed addresses, so that two runs give the same trace.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <set>

namespace dryrun {

inline constexpr std::uint64_t kGranule = std::uint64_t{2} << 20;

struct Allocation {
  // Pooled memory is stream-ordered. Mapped memory is from cuMemMap.
  enum class Type { Device, Pooled, Mapped, Pinned, Registered };

  Type type;
  int device;
  std::uint64_t base;
  std::size_t size;
  std::uint64_t device_base;  // differs from `base` for registered memory, as it may on a GPU
  std::set<int> granted{};    // the devices that cuMemSetAccess let in

  bool on_device() const { return type != Type::Pinned && type != Type::Registered; }
};

Allocation* find_allocation(std::uint64_t address);

// Addresses are never reused, so a freed one stays invalid.
std::uint64_t take_addresses(std::size_t size);

// Throws CUDA_ERROR_OUT_OF_MEMORY unless the device has this much left.
void require_free_memory(int device, std::size_t size);

// These two check nothing of contexts or captures.
std::uint64_t add_allocation(Allocation::Type type, int device, std::uint64_t base,
                             std::size_t size);
void remove_allocation(std::uint64_t base);

// Adds devices to `granted`, or takes them out.
void set_access(std::set<int>& granted, const CUmemAccessDesc* access, std::size_t count);

// Of the stream-ordered allocator.
void free_pooled(std::uint64_t base);
bool pool_is_open_to(int owner, int device);
std::size_t pooled_bytes(int device);

}  // namespace dryrun
