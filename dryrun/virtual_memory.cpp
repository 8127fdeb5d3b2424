// Reserved addresses and the memory that is mapped to them, as torch's expandable segments use.
#include <unistd.h>

#include <bit>
#include <map>
#include <vector>

#include "dryrun/device.h"
#include "dryrun/handles.h"
#include "dryrun/memory.h"

namespace dryrun {
namespace {

struct Physical {
  int device;
  std::size_t size;
  bool was_mapped = false;
};

using Physicals = Handles<Physical*, Physical>;
using Reservations = std::map<std::uint64_t, std::size_t>;

Physical* as_handle(CUmemGenericAllocationHandle handle) {
  return reinterpret_cast<Physical*>(handle);
}

int device_of(const CUmemAllocationProp* properties) {
  require(out(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED);
  if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    must(refuse("virtual memory that is not on a device"));
  }
  require_device(properties->location.id);
  return properties->location.id;
}

bool is_reserved(std::uint64_t address, std::size_t size) {
  auto after = immortal<Reservations>().upper_bound(address);
  if (after == immortal<Reservations>().begin()) return false;
  const auto& [base, reserved] = *--after;
  return size <= reserved && address - base <= reserved - size;
}

void require_unmapped(std::uint64_t address, std::size_t size) {
  for (std::size_t offset = 0; offset < size; offset += kGranule) {
    require(!find_allocation(address + offset));
  }
}

// The range has to be made of whole mappings, with no gap.
std::vector<Allocation*> mappings_in(std::uint64_t address, std::size_t size) {
  require_started();
  require(size > 0 && is_reserved(address, size));
  std::vector<Allocation*> mappings;
  for (const std::uint64_t end = address + size; address < end; address += mappings.back()->size) {
    Allocation* mapping = find_allocation(address);
    require(mapping && mapping->base == address && mapping->size <= end - address);
    mappings.push_back(mapping);
  }
  return mappings;
}

}  // namespace

DRYRUN_API CUresult cuMemGetAllocationGranularity(std::size_t* granularity,
                                                  const CUmemAllocationProp* properties,
                                                  CUmemAllocationGranularity_flags /*option*/) {
  return call([&] {
    device_of(properties);
    out(granularity) = kGranule;
  });
}

DRYRUN_API CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size,
                                        std::size_t alignment, CUdeviceptr hint,
                                        unsigned long long flags) {
  return call([&] {
    require_started();
    require(size > 0 && size % getpagesize() == 0 && hint % getpagesize() == 0 && flags == 0);
    require(alignment == 0 || std::has_single_bit(alignment));
    constexpr std::size_t kLargest = std::size_t{1} << 42;
    require(size <= kLargest && alignment <= kLargest, CUDA_ERROR_OUT_OF_MEMORY);
    const std::uint64_t step = std::max(alignment, kGranule);
    out(address) = (take_addresses(size + step) + step - 1) / step * step;
    immortal<Reservations>()[*address] = size;
  });
}

DRYRUN_API CUresult cuMemAddressFree(CUdeviceptr address, std::size_t size) {
  return call([&] {
    const auto found = immortal<Reservations>().find(address);
    require(found != immortal<Reservations>().end() && found->second == size);
    require_unmapped(address, size);
    immortal<Reservations>().erase(found);
  });
}

DRYRUN_API CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                                const CUmemAllocationProp* properties, unsigned long long flags) {
  return call([&] {
    const int device = device_of(properties);
    require(size > 0 && size % kGranule == 0 && flags == 0);
    require_free_memory(device, size);
    out(handle) = reinterpret_cast<CUmemGenericAllocationHandle>(Physicals::add({device, size}));
  });
}

// Mappings outlive the handle.
DRYRUN_API CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call([&] { Physicals::remove(as_handle(handle), CUDA_ERROR_INVALID_VALUE); });
}

DRYRUN_API CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset,
                             CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return call([&] {
    Physical& memory = Physicals::get(as_handle(handle), CUDA_ERROR_INVALID_VALUE);
    require(size > 0 && size <= memory.size && offset == 0 && flags == 0);
    require(address % kGranule == 0 && size % kGranule == 0 && is_reserved(address, size));
    require_unmapped(address, size);
    // The bytes are kept in the mapping, so a second one would not see them.
    if (memory.was_mapped) must(refuse("mapping the same memory twice"));
    require_free_memory(memory.device, size);
    add_allocation(Allocation::Type::Mapped, memory.device, address, size);
    memory.was_mapped = true;
  });
}

DRYRUN_API CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
  return call([&] {
    for (const Allocation* mapping : mappings_in(address, size)) remove_allocation(mapping->base);
  });
}

DRYRUN_API CUresult cuMemSetAccess(CUdeviceptr address, std::size_t size,
                                   const CUmemAccessDesc* access, std::size_t count) {
  return call([&] {
    for (Allocation* mapping : mappings_in(address, size)) {
      set_access(mapping->granted, access, count);
    }
  });
}

}  // namespace dryrun
