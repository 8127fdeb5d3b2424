// Stream-ordered allocation, from each device's default pool or, in a capture, for the graph.
#include <algorithm>
#include <map>

#include "dryrun/device.h"
#include "dryrun/graph.h"
#include "dryrun/memory.h"
#include "dryrun/stream.h"
#include "dryrun/trace.h"

namespace dryrun {
namespace {

struct Pool {
  int device;
  std::set<int> granted{};
  std::uint64_t release_threshold = 0;
  std::map<CUmemPool_attribute, int> reuse{{CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, 1},
                                           {CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, 1},
                                           {CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 1}};
  std::uint64_t most_used = 0;
};

using Pools = Handles<CUmemoryPool, Pool>;
using MemoryOfGraphs = std::map<std::uint64_t, std::weak_ptr<GraphMemory>>;

CUmemoryPool default_pool(int device) {
  require_device(device);
  CUmemoryPool& pool = immortal<std::map<int, CUmemoryPool>>()[device];
  if (!pool) pool = Pools::add({device});
  return pool;
}

Pool& pool_of(CUmemoryPool handle) { return Pools::get(handle, CUDA_ERROR_INVALID_VALUE); }

std::shared_ptr<GraphMemory> graph_memory_at(std::uint64_t base) {
  const auto found = immortal<MemoryOfGraphs>().find(base);
  return found == immortal<MemoryOfGraphs>().end() ? nullptr : found->second.lock();
}

CUdeviceptr allocate(Pool& pool, std::size_t size, CUstream stream) {
  Graph* graph = enqueue(stream, 0);
  if (size == 0) return 0;
  require_free_memory(pool.device, size);
  const auto base =
      add_allocation(Allocation::Type::Pooled, pool.device, take_addresses(size), size);
  pool.most_used = std::max(pool.most_used, pooled_bytes(pool.device));
  if (graph) {
    graph->add(CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    graph->memory.push_back(std::make_shared<GraphMemory>(base));
    immortal<MemoryOfGraphs>()[base] = graph->memory.back();
  }
  return base;
}

}  // namespace

GraphMemory::~GraphMemory() {
  immortal<MemoryOfGraphs>().erase(base);
  if (!allocated) remove_allocation(base);
}

bool pool_is_open_to(int owner, int device) {
  return owner == device || pool_of(default_pool(owner)).granted.contains(device);
}

void free_pooled(std::uint64_t base) {
  const auto memory = graph_memory_at(base);
  if (!memory) return remove_allocation(base);
  // The address stays the graph's, for its next replay.
  require(std::exchange(memory->allocated, false));
}

DRYRUN_API CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream stream) {
  return call(
      [&] { out(address) = allocate(pool_of(default_pool(stream_device(stream))), size, stream); });
}

DRYRUN_API CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t size,
                                            CUmemoryPool pool, CUstream stream) {
  return call([&] { out(address) = allocate(pool_of(pool), size, stream); });
}

DRYRUN_API CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return call([&] {
    Graph* graph = enqueue(stream, 0);
    const Allocation* block = find_allocation(address);
    require(block && block->base == address);
    if (graph) {
      const auto memory = graph_memory_at(address);
      require(memory && !std::exchange(memory->freed_by_graph, true));
      graph->add(CU_GRAPH_NODE_TYPE_MEM_FREE);
      return;
    }
    if (block->type == Allocation::Type::Pooled) {
      free_pooled(address);
    } else {
      require(block->type == Allocation::Type::Device);
      remove_allocation(address);
    }
    Record()
        .text("event", "free")
        .number("address", static_cast<std::int64_t>(address))
        .number("stream", reinterpret_cast<std::int64_t>(stream))
        .write();
  });
}

DRYRUN_API CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return call([&] { out(pool) = default_pool(device); });
}

DRYRUN_API CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return call([&] { out(pool) = default_pool(device); });
}

// A pool here reserves no more than it has given out, so there is nothing to trim.
DRYRUN_API CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t /*keep*/) {
  return call([&] { pool_of(pool); });
}

DRYRUN_API CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute which,
                                          void* value) {
  return call([&] {
    Pool& pool = pool_of(handle);
    if (pool.reuse.contains(which)) {
      out(static_cast<int*>(value)) = pool.reuse[which];
      return;
    }
    const std::map<CUmemPool_attribute, std::uint64_t> sizes{
        {CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, pool.release_threshold},
        {CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, pooled_bytes(pool.device)},
        {CU_MEMPOOL_ATTR_USED_MEM_CURRENT, pooled_bytes(pool.device)},
        {CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, pool.most_used},
        {CU_MEMPOOL_ATTR_USED_MEM_HIGH, pool.most_used},
    };
    if (!sizes.contains(which)) must(refuse("pool attribute " + std::to_string(which)));
    out(static_cast<std::uint64_t*>(value)) = sizes.at(which);
  });
}

DRYRUN_API CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute which,
                                          void* value) {
  return call([&] {
    Pool& pool = pool_of(handle);
    if (pool.reuse.contains(which)) {
      pool.reuse[which] = out(static_cast<int*>(value));
    } else if (which == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
      pool.release_threshold = out(static_cast<std::uint64_t*>(value));
    } else {
      require(which == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || which == CU_MEMPOOL_ATTR_USED_MEM_HIGH);
      require(out(static_cast<std::uint64_t*>(value)) == 0);
      pool.most_used = pooled_bytes(pool.device);
    }
  });
}

DRYRUN_API CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* access,
                                       std::size_t count) {
  return call([&] { set_access(pool_of(pool).granted, access, count); });
}

}  // namespace dryrun
