// The CUDA driver, opened at first use and never linked.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

namespace kernlaunch {

// Each row is a function, the CUDA version of the prototype that we call, and the suffix under
// which the driver exports that prototype. All of them are in every driver from CUDA 12.0.
#define KERNLAUNCH_DRIVER_FUNCTIONS(X)        \
  X(CtxGetCurrent, 4000, )                    \
  X(CtxGetDevice, 2000, )                     \
  X(CtxGetLimit, 3010, )                      \
  X(CtxPopCurrent, 4000, _v2)                 \
  X(CtxPushCurrent, 4000, _v2)                \
  X(CtxSetCurrent, 4000, )                    \
  X(CtxSetLimit, 3010, )                      \
  X(CtxSynchronize, 2000, )                   \
  X(DeviceGet, 2000, )                        \
  X(DeviceGetAttribute, 2000, )               \
  X(DeviceGetCount, 2000, )                   \
  X(DeviceGetName, 2000, )                    \
  X(DevicePrimaryCtxGetState, 7000, )         \
  X(DevicePrimaryCtxRetain, 7000, )           \
  X(DriverGetVersion, 2020, )                 \
  X(EventCreate, 2000, )                      \
  X(EventDestroy, 4000, _v2)                  \
  X(EventQuery, 2000, )                       \
  X(EventRecord, 2000, )                      \
  X(FuncGetAttribute, 2020, )                 \
  X(FuncSetAttribute, 9000, )                 \
  X(FuncSetCacheConfig, 3000, )               \
  X(GetErrorString, 6000, )                   \
  X(GraphRetainUserObject, 11030, )           \
  X(Init, 2000, )                             \
  X(KernelGetAttribute, 12000, )              \
  X(KernelSetAttribute, 12000, )              \
  X(LaunchKernelEx, 11060, )                  \
  X(LibraryGetKernel, 12000, )                \
  X(LibraryLoadData, 12000, )                 \
  X(LibraryUnload, 12000, )                   \
  X(MemAlloc, 3020, _v2)                      \
  X(MemFree, 3020, _v2)                       \
  X(MemcpyAsync, 4000, )                      \
  X(ModuleGetFunction, 2000, )                \
  X(ModuleLoadData, 2000, )                   \
  X(ModuleUnload, 2000, )                     \
  X(OccupancyMaxActiveClusters, 11070, )      \
  X(PointerGetAttribute, 4000, )              \
  X(StreamCreate, 2000, )                     \
  X(StreamDestroy, 4000, _v2)                 \
  X(StreamGetCaptureInfo, 11030, _v2)         \
  X(StreamGetCtx, 9020, )                     \
  X(StreamIsCapturing, 10000, )               \
  X(StreamSynchronize, 2000, )                \
  X(StreamWaitEvent, 3020, )                  \
  X(TensorMapEncodeIm2col, 12000, )           \
  X(TensorMapEncodeTiled, 12000, )            \
  X(ThreadExchangeStreamCaptureMode, 10010, ) \
  X(UserObjectCreate, 11030, )                \
  X(UserObjectRelease, 11030, )

struct Driver {
#define KERNLAUNCH_DECLARE(name, version, suffix) PFN_cu##name##_v##version name = nullptr;
  KERNLAUNCH_DRIVER_FUNCTIONS(KERNLAUNCH_DECLARE)
#undef KERNLAUNCH_DECLARE

  // Null in a driver that is older than the version in the type's name.
  PFN_cuCtxFromGreenCtx_v12040 CtxFromGreenCtx = nullptr;
  PFN_cuKernelGetParamInfo_v12040 KernelGetParamInfo = nullptr;
  PFN_cuStreamGetCtx_v12050 StreamGetContexts = nullptr;  // cuStreamGetCtx_v2

  std::string path;
  int version = 0;  // 13000 for CUDA 13.0
};

// Throws DriverNotFound with what was searched. Does not start CUDA.
const Driver* open_driver();

inline const Driver& driver() {
  static const Driver* const table = open_driver();
  return *table;
}

}  // namespace kernlaunch
