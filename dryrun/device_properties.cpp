// Built twice, against the headers of CUDA 12 and of CUDA 13: the struct's layout differs, and
// each header gives the function the name under which its runtime exports it.
#include <cstdio>

#include "dryrun/device.h"
#include "dryrun/runtime.h"

namespace dryrun {

DRYRUN_API cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  return query([&] {
    require_device(device);
    cudaDeviceProp& properties = out(result) = {};
    std::snprintf(properties.name, sizeof properties.name, "%s", device_name().c_str());
    properties.uuid.bytes[0] = static_cast<char>(device + 1);
    properties.pciBusID = device;
    properties.totalGlobalMem = kDeviceMemory;
#define COPY(field, name) properties.field = attribute(CU_DEVICE_ATTRIBUTE_##name)
    COPY(major, COMPUTE_CAPABILITY_MAJOR);
    COPY(minor, COMPUTE_CAPABILITY_MINOR);
    COPY(multiProcessorCount, MULTIPROCESSOR_COUNT);
    COPY(warpSize, WARP_SIZE);
    COPY(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
    COPY(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
    COPY(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
    COPY(maxThreadsDim[0], MAX_BLOCK_DIM_X);
    COPY(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
    COPY(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
    COPY(maxGridSize[0], MAX_GRID_DIM_X);
    COPY(maxGridSize[1], MAX_GRID_DIM_Y);
    COPY(maxGridSize[2], MAX_GRID_DIM_Z);
    COPY(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
    COPY(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
    COPY(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
    COPY(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    COPY(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    COPY(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK);
    COPY(totalConstMem, TOTAL_CONSTANT_MEMORY);
    COPY(l2CacheSize, L2_CACHE_SIZE);
    COPY(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH);
    COPY(cooperativeLaunch, COOPERATIVE_LAUNCH);
    COPY(clusterLaunch, CLUSTER_LAUNCH);
    COPY(unifiedAddressing, UNIFIED_ADDRESSING);
    COPY(canMapHostMemory, CAN_MAP_HOST_MEMORY);
#undef COPY
  });
}

}  // namespace dryrun
