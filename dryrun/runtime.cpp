#include "dryrun/runtime.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "dryrun/device.h"
#include "dryrun/memory.h"
#include "dryrun/stream.h"

namespace dryrun {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

CUcontext retain(int device) {
  CUcontext context = nullptr;
  must(cuDevicePrimaryCtxRetain(&context, device));
  return context;
}

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

cudaError_t report(CUresult result) {
  if (result != CUDA_SUCCESS) last_error = static_cast<cudaError_t>(result);
  return static_cast<cudaError_t>(result);
}

int refuse_function(const char* name) {
  const CUresult result = refuse(name);
  return std::string_view(name).starts_with("cuda") ? report(result) : static_cast<int>(result);
}

void attach_thread() {
  if (current_device() < 0) must(cuCtxSetCurrent(retain(0)));
}

// A runtime function that is a driver function with a context made current first.
#define FORWARD(name, parameters, ...)             \
  DRYRUN_API cudaError_t name parameters {         \
    return forward([&] { return (__VA_ARGS__); }); \
  }

DRYRUN_API cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
DRYRUN_API cudaError_t cudaPeekAtLastError() { return last_error; }
DRYRUN_API cudaError_t cudaDriverGetVersion(int* v) { return report(cuDriverGetVersion(v)); }
DRYRUN_API cudaError_t cudaRuntimeGetVersion(int* v) { return report(cuDriverGetVersion(v)); }

DRYRUN_API cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                                        unsigned version, unsigned long long flags,
                                                        cudaDriverEntryPointQueryResult* status) {
  return report(cuGetProcAddress(name, function, static_cast<int>(version), flags,
                                 reinterpret_cast<CUdriverProcAddressQueryResult*>(status)));
}

// CUDA 12's, which takes the runtime's own version.
DRYRUN_API cudaError_t cudaGetDriverEntryPoint(const char* name, void** function,
                                               unsigned long long flags,
                                               cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, 12080, flags, status);
}

// Devices

DRYRUN_API cudaError_t cudaGetDeviceCount(int* count) {
  return query([&] { must(cuDeviceGetCount(count)); });
}

DRYRUN_API cudaError_t cudaGetDevice(int* device) {
  if (instant()) return *device = std::max(current_device(), 0), cudaSuccess;
  return query([&] { out(device) = std::max(current_device(), 0); });
}

DRYRUN_API cudaError_t cudaSetDevice(int device) {
  return query([&] { must(cuCtxSetCurrent(retain(device))); });
}

DRYRUN_API cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  return query(
      [&] { must(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(which), device)); });
}

DRYRUN_API cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return query([&] {
    require_device(device);
    require_device(peer);
    out(can) = device != peer;
  });
}

DRYRUN_API cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return query([&] {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
  });
}

FORWARD(cudaDeviceEnablePeerAccess, (int peer, unsigned flags),
        cuCtxEnablePeerAccess(retain(peer), flags))
FORWARD(cudaDeviceSynchronize, (), cuCtxSynchronize())

// They mark a range for a profiler, and do nothing where none is attached.
FORWARD(cudaProfilerStart, (), CUDA_SUCCESS)
FORWARD(cudaProfilerStop, (), CUDA_SUCCESS)

// Memory

FORWARD(cudaMalloc, (void** result, size_t size),
        size ? cuMemAlloc(reinterpret_cast<CUdeviceptr*>(result), size)
             : (out(result) = nullptr, CUDA_SUCCESS))
FORWARD(cudaFree, (void* pointer), pointer ? cuMemFree(address(pointer)) : CUDA_SUCCESS)
FORWARD(cudaHostAlloc, (void** result, size_t size, unsigned flags),
        cuMemHostAlloc(result, size, flags))
FORWARD(cudaMallocHost, (void** result, size_t size), cuMemHostAlloc(result, size, 0))
FORWARD(cudaFreeHost, (void* pointer), pointer ? cuMemFreeHost(pointer) : CUDA_SUCCESS)
FORWARD(cudaHostRegister, (void* pointer, size_t size, unsigned flags),
        cuMemHostRegister(pointer, size, flags))
FORWARD(cudaHostUnregister, (void* pointer), cuMemHostUnregister(pointer))
FORWARD(cudaMemGetInfo, (size_t* available, size_t* total), cuMemGetInfo(available, total))
FORWARD(cudaMemcpy, (void* to, const void* from, size_t size, cudaMemcpyKind),
        cuMemcpy(address(to), address(from), size))
FORWARD(cudaMemcpyAsync, (void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t s),
        cuMemcpyAsync(address(to), address(from), size, s))
FORWARD(cudaMemcpyPeerAsync, (void* to, int, const void* from, int, size_t size, cudaStream_t s),
        cuMemcpyAsync(address(to), address(from), size, s))
FORWARD(cudaMemset, (void* to, int value, size_t size),
        cuMemsetD8Async(address(to), value, size, nullptr))
FORWARD(cudaMemsetAsync, (void* to, int value, size_t size, cudaStream_t s),
        cuMemsetD8Async(address(to), value, size, s))
FORWARD(cudaHostGetDevicePointer, (void** result, void* pointer, unsigned flags),
        cuMemHostGetDevicePointer(reinterpret_cast<CUdeviceptr*>(result), pointer, flags))
FORWARD(cudaMallocAsync, (void** result, size_t size, cudaStream_t s),
        cuMemAllocAsync(reinterpret_cast<CUdeviceptr*>(result), size, s))
FORWARD(cudaFreeAsync, (void* pointer, cudaStream_t s),
        pointer ? cuMemFreeAsync(address(pointer), s) : CUDA_SUCCESS)
FORWARD(cudaDeviceGetDefaultMemPool, (cudaMemPool_t * pool, int device),
        cuDeviceGetDefaultMemPool(pool, device))
FORWARD(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t keep), cuMemPoolTrimTo(pool, keep))
FORWARD(cudaMemPoolGetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr which, void* value),
        cuMemPoolGetAttribute(pool, static_cast<CUmemPool_attribute>(which), value))
FORWARD(cudaMemPoolSetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr which, void* value),
        cuMemPoolSetAttribute(pool, static_cast<CUmemPool_attribute>(which), value))
FORWARD(cudaMemPoolSetAccess, (cudaMemPool_t pool, const cudaMemAccessDesc* access, size_t count),
        cuMemPoolSetAccess(pool, reinterpret_cast<const CUmemAccessDesc*>(access), count))

DRYRUN_API cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result,
                                                const void* pointer) {
  return query([&] {
    out(result).type = cudaMemoryTypeUnregistered;
    result->device = cudaInvalidDeviceId;
    result->devicePointer = nullptr;
    result->hostPointer = const_cast<void*>(pointer);
    const Allocation* block = find_allocation(address(pointer));
    if (!block) return;
    const bool on_device = block->on_device();
    result->type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    result->device = block->device;
    result->devicePointer =
        reinterpret_cast<void*>(block->device_base + (address(pointer) - block->base));
    if (on_device) result->hostPointer = nullptr;
  });
}

// Streams and events

FORWARD(cudaStreamCreate, (cudaStream_t * s), cuStreamCreate(s, 0))
FORWARD(cudaStreamCreateWithFlags, (cudaStream_t * s, unsigned flags), cuStreamCreate(s, flags))
FORWARD(cudaStreamCreateWithPriority, (cudaStream_t * s, unsigned flags, int priority),
        cuStreamCreateWithPriority(s, flags, priority))
FORWARD(cudaStreamDestroy, (cudaStream_t s), cuStreamDestroy(s))
FORWARD(cudaStreamGetPriority, (cudaStream_t s, int* priority), cuStreamGetPriority(s, priority))
FORWARD(cudaStreamQuery, (cudaStream_t s), cuStreamQuery(s))
FORWARD(cudaStreamSynchronize, (cudaStream_t s), cuStreamSynchronize(s))
FORWARD(cudaStreamWaitEvent, (cudaStream_t s, cudaEvent_t event, unsigned flags),
        cuStreamWaitEvent(s, event, flags))
FORWARD(cudaEventCreate, (cudaEvent_t * event), cuEventCreate(event, 0))
FORWARD(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned flags),
        cuEventCreate(event, flags))
FORWARD(cudaEventDestroy, (cudaEvent_t event), cuEventDestroy(event))
FORWARD(cudaEventRecord, (cudaEvent_t event, cudaStream_t s), cuEventRecord(event, s))
FORWARD(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t s, unsigned),
        cuEventRecord(event, s))
FORWARD(cudaEventQuery, (cudaEvent_t event), cuEventQuery(event))
FORWARD(cudaEventSynchronize, (cudaEvent_t event), cuEventSynchronize(event))
FORWARD(cudaEventElapsedTime, (float* ms, cudaEvent_t from, cudaEvent_t to),
        cuEventElapsedTime(ms, from, to))

// Graphs

FORWARD(cudaStreamBeginCapture, (cudaStream_t s, cudaStreamCaptureMode mode),
        cuStreamBeginCapture(s, static_cast<CUstreamCaptureMode>(mode)))
FORWARD(cudaStreamEndCapture, (cudaStream_t s, cudaGraph_t* graph), cuStreamEndCapture(s, graph))
FORWARD(cudaStreamIsCapturing, (cudaStream_t s, cudaStreamCaptureStatus* status),
        cuStreamIsCapturing(s, reinterpret_cast<CUstreamCaptureStatus*>(status)))
FORWARD(cudaStreamGetCaptureInfo_v2,
        (cudaStream_t s, cudaStreamCaptureStatus* status, unsigned long long* id,
         cudaGraph_t* graph, const cudaGraphNode_t** dependencies, size_t* count),
        cuStreamGetCaptureInfo_v2(s, reinterpret_cast<CUstreamCaptureStatus*>(status),
                                  reinterpret_cast<cuuint64_t*>(id), graph, dependencies, count))
FORWARD(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count),
        cuGraphGetNodes(graph, nodes, count))
FORWARD(cudaGraphInstantiate,
        (cudaGraphExec_t * result, cudaGraph_t graph, unsigned long long flags),
        cuGraphInstantiate(result, graph, flags))
FORWARD(cudaGraphInstantiateWithFlags,
        (cudaGraphExec_t * result, cudaGraph_t graph, unsigned long long flags),
        cuGraphInstantiate(result, graph, flags))
FORWARD(cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t s), cuGraphLaunch(graph, s))
FORWARD(cudaGraphDestroy, (cudaGraph_t graph), cuGraphDestroy(graph))
FORWARD(cudaGraphExecDestroy, (cudaGraphExec_t graph), cuGraphExecDestroy(graph))
FORWARD(cudaUserObjectCreate,
        (cudaUserObject_t * object, void* pointer, cudaHostFn_t destroy, unsigned count,
         unsigned flags),
        cuUserObjectCreate(object, pointer, destroy, count, flags))
FORWARD(cudaUserObjectRelease, (cudaUserObject_t object, unsigned count),
        cuUserObjectRelease(object, count))
FORWARD(cudaGraphRetainUserObject,
        (cudaGraph_t graph, cudaUserObject_t object, unsigned count, unsigned flags),
        cuGraphRetainUserObject(graph, object, count, flags))
FORWARD(cudaGraphNodeGetType, (cudaGraphNode_t node, cudaGraphNodeType* type),
        cuGraphNodeGetType(node, reinterpret_cast<CUgraphNodeType*>(type)))

DRYRUN_API cudaError_t cudaStreamGetCaptureInfo(cudaStream_t s, cudaStreamCaptureStatus* status,
                                                unsigned long long* id, cudaGraph_t* graph,
                                                const cudaGraphNode_t** dependencies,
                                                const cudaGraphEdgeData** edges, size_t* count) {
  if (edges) *edges = nullptr;
  return cudaStreamGetCaptureInfo_v2(s, status, id, graph, dependencies, count);
}

DRYRUN_API cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return report(cuThreadExchangeStreamCaptureMode(reinterpret_cast<CUstreamCaptureMode*>(mode)));
}

}  // namespace dryrun
