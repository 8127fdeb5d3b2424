#include "dryrun/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <utility>

#include "dryrun/device.h"
#include "dryrun/stream.h"
#include "dryrun/trace.h"

namespace dryrun {
namespace {

using Type = Allocation::Type;

constexpr std::uint64_t kGranule = std::uint64_t{2} << 20;

struct Memory {
  // Addresses are never reused, so a freed one stays invalid.
#ifdef __SANITIZE_THREAD__
  std::uint64_t next = 0x10'0000'0000;  // It keeps the usual range for itself.
#else
  std::uint64_t next = 0x2000'0000'0000;
#endif
  std::map<std::uint64_t, Allocation> allocations;

  std::uint64_t take_addresses(std::size_t size) {
    return std::exchange(next, next + (size / kGranule + 1) * kGranule);
  }
};

Memory& memory() { return immortal<Memory>(); }

void* host(std::uint64_t address) { return reinterpret_cast<void*>(address); }

std::size_t bytes_in_use(int device) {
  std::size_t total = 0;
  for (const auto& [base, block] : memory().allocations) {
    if (block.type == Type::Device && block.device == device) total += block.size;
  }
  return total;
}

std::uint64_t allocate(Type type, std::size_t size) {
  const int device = current_context().device;
  require(size > 0);
  forbid_during_capture();
  require(size <= kDeviceMemory - bytes_in_use(device), CUDA_ERROR_OUT_OF_MEMORY);
  const std::uint64_t base = memory().take_addresses(size);
  require(
      mmap(host(base), size, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) == host(base),
      CUDA_ERROR_OUT_OF_MEMORY);
  memory().allocations[base] = {type, device, base, size, base};
  return base;
}

void release(Type type, std::uint64_t base, CUresult if_unknown = CUDA_ERROR_INVALID_VALUE) {
  current_context();
  forbid_during_capture();
  const auto found = memory().allocations.find(base);
  require(found != memory().allocations.end() && found->second.type == type, if_unknown);
  if (type != Type::Registered) munmap(host(base), found->second.size);
  memory().allocations.erase(found);
}

// Memory that we do not know is pageable, and its size is the caller's business.
void require_in_bounds(std::uint64_t address, std::size_t size) {
  const Allocation* block = find_allocation(address);
  require(block ? size <= block->base + block->size - address : address != 0);
}

}  // namespace

const Allocation* find_allocation(std::uint64_t address) {
  auto after = memory().allocations.upper_bound(address);
  if (after == memory().allocations.begin()) return nullptr;
  const Allocation& block = (--after)->second;
  return address - block.base < block.size ? &block : nullptr;
}

DRYRUN_API CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return call([&] { out(address) = allocate(Type::Device, size); });
}

DRYRUN_API CUresult cuMemFree(CUdeviceptr address) {
  return call([&] {
    release(Type::Device, address);
    Record().text("event", "free").number("address", static_cast<std::int64_t>(address)).write();
  });
}

DRYRUN_API CUresult cuMemHostAlloc(void** address, std::size_t size, unsigned /*flags*/) {
  return call([&] { out(address) = host(allocate(Type::Pinned, size)); });
}

DRYRUN_API CUresult cuMemFreeHost(void* address) {
  return call([&] { release(Type::Pinned, reinterpret_cast<std::uint64_t>(address)); });
}

DRYRUN_API CUresult cuMemHostRegister(void* pointer, std::size_t size, unsigned /*flags*/) {
  return call([&] {
    const int device = current_context().device;
    const auto base = reinterpret_cast<std::uint64_t>(pointer);
    require(base && size);
    require(!find_allocation(base), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    memory().allocations[base] = {Type::Registered, device, base, size,
                                  memory().take_addresses(size + 4096) + base % 4096};
  });
}

DRYRUN_API CUresult cuMemHostUnregister(void* pointer) {
  return call([&] {
    release(Type::Registered, reinterpret_cast<std::uint64_t>(pointer),
            CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  });
}

DRYRUN_API CUresult cuMemGetInfo(std::size_t* available, std::size_t* total) {
  return call([&] {
    out(available) = kDeviceMemory - bytes_in_use(current_context().device);
    out(total) = kDeviceMemory;
  });
}

DRYRUN_API CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size,
                                  CUstream stream) {
  return call([&] {
    if (enqueue(stream) || size == 0) return;
    require_in_bounds(to, size);
    require_in_bounds(from, size);
    std::memmove(host(to), host(from), size);
  });
}

DRYRUN_API CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return call([&] { must(cuMemcpyAsync(to, from, size, nullptr)); });
}

DRYRUN_API CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t size,
                                    CUstream stream) {
  return call([&] {
    if (enqueue(stream) || size == 0) return;
    require(find_allocation(to) != nullptr);
    require_in_bounds(to, size);
    std::memset(host(to), value, size);
  });
}

DRYRUN_API CUresult cuPointerGetAttribute(void* result, CUpointer_attribute which,
                                          CUdeviceptr address) {
  if (instant() && which == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
    return *static_cast<CUdeviceptr*>(result) = address, CUDA_SUCCESS;
  }
  return call([&] {
    require_started();
    if (which == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) current_context();
    const Allocation* block = find_allocation(address);
    require(result && block);
    const bool on_device = block->type == Type::Device;
    switch (which) {
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        require(!on_device || block->device == current_device() ||
                current_context().peers.contains(block->device));
        *static_cast<CUdeviceptr*>(result) = block->device_base + (address - block->base);
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *static_cast<int*>(result) = block->device;
        break;
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *static_cast<unsigned*>(result) = on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        break;
      default:
        must(refuse("pointer attribute " + std::to_string(which)));
    }
  });
}

}  // namespace dryrun
