#include "dryrun/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>
#include <utility>

#include "dryrun/device.h"
#include "dryrun/limit.h"
#include "dryrun/stream.h"
#include "dryrun/trace.h"

namespace dryrun {
namespace {

using Type = Allocation::Type;

struct Memory {
#ifdef __SANITIZE_THREAD__
  std::uint64_t next = 0x10'0000'0000;  // It keeps the usual range for itself.
#else
  std::uint64_t next = 0x2000'0000'0000;
#endif
  std::uint64_t next_low = 0x3'0200'0000;  // where NVIDIA's driver starts its pools
  bool use_low = false;
  std::map<std::uint64_t, Allocation> allocations;
  // Granules, by number, to which something other than zeros has been copied. A model may have far
  // more device memory than the host has, so the rest are kept from taking any.
  std::set<std::uint64_t> written;
  std::map<std::pair<int, Type>, std::size_t> bytes;  // in use, by device
};

Memory& memory() { return immortal<Memory>(); }

void* host(std::uint64_t address) { return reinterpret_cast<void*>(address); }

std::size_t free_bytes(int device) {
  std::size_t left = kDeviceMemory;
  for (const Type type : {Type::Device, Type::Pooled, Type::Mapped}) {
    left -= memory().bytes[{device, type}];
  }
  return left;
}

std::uint64_t allocate(Type type, std::size_t size) {
  const int device = current_context().device;
  require(size > 0);
  forbid_during_capture();
  require_free_memory(device, size);
  return add_allocation(type, device, take_addresses(size), size);
}

void release(Type type, std::uint64_t base, CUresult if_unknown = CUDA_ERROR_INVALID_VALUE) {
  current_context();
  forbid_during_capture();
  const Allocation* block = find_allocation(base);
  require(block && block->base == base, if_unknown);
  if (type == Type::Device && block->type == Type::Pooled) return free_pooled(base);
  require(block->type == type, if_unknown);
  remove_allocation(base);
}

// Memory that we do not know is pageable, and its size is the caller's business.
void require_in_bounds(std::uint64_t address, std::size_t size) {
  const Allocation* block = find_allocation(address);
  if (!block) return require(address != 0);
  require(block->type != Type::Mapped || !block->granted.empty());
  const std::size_t here = block->base + block->size - address;
  if (size <= here) return;
  // Only mappings may lie side by side, and be used as one.
  require(block->type == Type::Mapped && find_allocation(address + here));
  require_in_bounds(address + here, size - here);
}

bool is_open_to(const Allocation& block, int device) {
  switch (block.type) {
    case Type::Device:
      return block.device == device || primary(device).peers.contains(block.device);
    case Type::Pooled:
      return pool_is_open_to(block.device, device);
    case Type::Mapped:
      return block.granted.contains(device);
    default:
      return true;
  }
}

bool is_on_device(std::uint64_t address) {
  const Allocation* block = find_allocation(address);
  return block && block->on_device();
}

template <typename Step>
void for_each_granule(std::uint64_t address, std::size_t size, Step step) {
  for (std::size_t done = 0; done < size;) {
    const std::size_t part = std::min(size - done, kGranule - (address + done) % kGranule);
    step(address + done, part);
    done += part;
  }
}

void note_written(std::uint64_t address, std::size_t size) {
  if (!is_on_device(address)) return;
  for_each_granule(address, size,
                   [](std::uint64_t at, std::size_t) { memory().written.insert(at / kGranule); });
}

// Whether the range, of at most a granule's size, is known to hold only zeros.
bool is_blank(std::uint64_t address, std::size_t size) {
  return is_on_device(address) && !memory().written.contains(address / kGranule) &&
         !memory().written.contains((address + size - 1) / kGranule);
}

// The range lies within one granule.
void clear(std::uint64_t address, std::size_t size) {
  if (is_blank(address, size)) return;
  if (size < kGranule || !is_on_device(address)) {
    std::memset(host(address), 0, size);
    return;
  }
  madvise(host(address), size, MADV_DONTNEED);
  memory().written.erase(address / kGranule);
}

void copy(std::uint64_t to, std::uint64_t from, std::size_t size) {
  for_each_granule(to, size, [&](std::uint64_t at, std::size_t part) {
    const std::uint64_t source = from + (at - to);
    if (is_blank(source, part) && is_on_device(at)) return clear(at, part);
    std::memmove(host(at), host(source), part);
    note_written(at, part);
  });
}

// Returns whether the work is to be done now.
bool enqueue_now(CUstream stream, CUgraphNodeType type) {
  spend_other_call();
  Graph* graph = enqueue(stream);
  if (graph) graph->add(type);
  return graph == nullptr;
}

template <typename Word>
void fill(CUdeviceptr to, Word value, std::size_t count, CUstream stream) {
  if (!enqueue_now(stream, CU_GRAPH_NODE_TYPE_MEMSET) || count == 0) return;
  require(find_allocation(to) && to % sizeof value == 0 && count <= kDeviceMemory);
  require_in_bounds(to, count * sizeof value);
  if (value == 0) return for_each_granule(to, count * sizeof value, clear);
  std::fill_n(static_cast<Word*>(host(to)), count, value);
  note_written(to, count * sizeof value);
}

}  // namespace

Allocation* find_allocation(std::uint64_t address) {
  auto after = memory().allocations.upper_bound(address);
  if (after == memory().allocations.begin()) return nullptr;
  Allocation& block = (--after)->second;
  return address - block.base < block.size ? &block : nullptr;
}

std::uint64_t take_addresses(std::size_t size) {
  std::uint64_t& next = memory().use_low ? memory().next_low : memory().next;
  return std::exchange(next, next + (size / kGranule + 1) * kGranule);
}

void require_free_memory(int device, std::size_t size) {
  require(size <= free_bytes(device), CUDA_ERROR_OUT_OF_MEMORY);
}

std::uint64_t add_allocation(Type type, int device, std::uint64_t base, std::size_t size) {
  spend_other_call();
  require(
      mmap(host(base), size, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) == host(base),
      CUDA_ERROR_OUT_OF_MEMORY);
  memory().allocations[base] = {type, device, base, size, base};
  memory().bytes[{device, type}] += size;
  return base;
}

void remove_allocation(std::uint64_t base) {
  const Allocation block = std::move(memory().allocations.extract(base).mapped());
  if (block.type == Type::Registered) return;
  munmap(host(base), block.size);
  auto& written = memory().written;
  written.erase(written.lower_bound(base / kGranule),
                written.upper_bound((base + block.size - 1) / kGranule));
  memory().bytes[{block.device, block.type}] -= block.size;
}

std::size_t pooled_bytes(int device) { return memory().bytes[{device, Type::Pooled}]; }

void set_access(std::set<int>& granted, const CUmemAccessDesc* access, std::size_t count) {
  require(access && count > 0);
  for (const CUmemAccessDesc& item : std::span(access, count)) {
    require(item.location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    require_device(item.location.id);
    granted.erase(item.location.id);
    if (item.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) granted.insert(item.location.id);
  }
}

DRYRUN_API int kernlaunchDryRunSetLowAddresses(int on) {
  const std::lock_guard lock(model_mutex());
  return std::exchange(memory().use_low, on != 0);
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

DRYRUN_API CUresult cuMemAllocHost(void** address, std::size_t size) {
  return call([&] { out(address) = host(allocate(Type::Pinned, size)); });
}

DRYRUN_API CUresult cuMemHostGetDevicePointer(CUdeviceptr* result, void* pointer, unsigned flags) {
  return call([&] {
    current_context();
    const auto address = reinterpret_cast<std::uint64_t>(pointer);
    const Allocation* block = find_allocation(address);
    require(block && !block->on_device() && flags == 0);
    out(result) = block->device_base + (address - block->base);
  });
}

DRYRUN_API CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* size,
                                         CUdeviceptr address) {
  return call([&] {
    current_context();
    const Allocation* block = find_allocation(address);
    require(block != nullptr, CUDA_ERROR_NOT_FOUND);
    if (base) *base = block->base;
    if (size) *size = block->size;
  });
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
                                  take_addresses(size + 4096) + base % 4096};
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
    out(available) = free_bytes(current_context().device);
    out(total) = kDeviceMemory;
  });
}

DRYRUN_API CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size,
                                  CUstream stream) {
  return call([&] {
    if (!enqueue_now(stream, CU_GRAPH_NODE_TYPE_MEMCPY) || size == 0) return;
    require_in_bounds(to, size);
    require_in_bounds(from, size);
    copy(to, from, size);
  });
}

DRYRUN_API CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return call([&] { must(cuMemcpyAsync(to, from, size, nullptr)); });
}

DRYRUN_API CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t size,
                                      CUstream stream) {
  return call([&] { must(cuMemcpyAsync(to, reinterpret_cast<CUdeviceptr>(from), size, stream)); });
}

DRYRUN_API CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t size,
                                      CUstream stream) {
  return call([&] { must(cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to), from, size, stream)); });
}

DRYRUN_API CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size,
                                      CUstream stream) {
  return call([&] { must(cuMemcpyAsync(to, from, size, stream)); });
}

DRYRUN_API CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t size) {
  return call([&] { must(cuMemcpyHtoDAsync(to, from, size, nullptr)); });
}

DRYRUN_API CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t size) {
  return call([&] { must(cuMemcpyDtoHAsync(to, from, size, nullptr)); });
}

DRYRUN_API CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return call([&] { must(cuMemcpyAsync(to, from, size, nullptr)); });
}

DRYRUN_API CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t size,
                                    CUstream stream) {
  return call([&] { fill(to, value, size, stream); });
}

DRYRUN_API CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count,
                                     CUstream stream) {
  return call([&] { fill(to, value, count, stream); });
}

DRYRUN_API CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, std::size_t size) {
  return call([&] { fill(to, value, size, nullptr); });
}

DRYRUN_API CUresult cuMemsetD32(CUdeviceptr to, unsigned value, std::size_t count) {
  return call([&] { fill(to, value, count, nullptr); });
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
    switch (which) {
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        require(is_open_to(*block, current_device()));
        *static_cast<CUdeviceptr*>(result) = block->device_base + (address - block->base);
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *static_cast<int*>(result) = block->device;
        break;
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *static_cast<unsigned*>(result) =
            block->on_device() ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        break;
      case CU_POINTER_ATTRIBUTE_CONTEXT: {
        const bool has_none = block->type == Type::Pooled || block->type == Type::Mapped;
        *static_cast<CUcontext*>(result) = has_none ? nullptr : primary(block->device).handle();
        break;
      }
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *static_cast<unsigned*>(result) = 0;
        break;
      default:
        must(refuse("pointer attribute " + std::to_string(which)));
    }
  });
}

}  // namespace dryrun
