#include "dryrun/device.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace dryrun {
namespace {

constexpr int kMaxDevices = 16;

struct Machine {
  pid_t started_by = 0;
  CUresult fatal = CUDA_SUCCESS;
  std::array<Context, kMaxDevices> contexts;

  Machine() {
    for (int i = 0; i < kMaxDevices; ++i) contexts.at(i).device = i;
  }
};

[[gnu::tls_model("initial-exec")]] thread_local Context* current = nullptr;

thread_local std::vector<Context*> pushed;

Machine& machine() { return immortal<Machine>(); }

std::size_t& limit(CUlimit which) {
  auto& limits = primary(current_context().device).limits;
  if (!limits.contains(which)) must(refuse("context limit " + std::to_string(which)));
  return limits[which];
}

void pop_context() {
  current = pushed.empty() ? nullptr : pushed.back();
  if (!pushed.empty()) pushed.pop_back();
}

int shared_per_multiprocessor() {
  switch (architecture()) {
    case 80:
      return 164 * 1024;
    case 90:
    case 100:
    case 103:
      return 228 * 1024;
    default:
      return 100 * 1024;
  }
}

}  // namespace

unsigned Context::multiprocessors() const {
  return green ? share : attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

int driver_version() {
  static const int version = setting("KERNLAUNCH_DRY_RUN_VERSION", 13000);
  return version;
}

int device_count() {
  static const int count = std::clamp(setting("KERNLAUNCH_DRY_RUN_DEVICES", 1), 0, kMaxDevices);
  return count;
}

int architecture() {
  static const int arch = setting("KERNLAUNCH_DRY_RUN_ARCH", 90);
  return arch;
}

std::string device_name() { return "kernlaunch dry run sm_" + std::to_string(architecture()); }

int attribute(CUdevice_attribute which) {
#define ATTRIBUTE(name, value)     \
  case CU_DEVICE_ATTRIBUTE_##name: \
    return value
  switch (which) {  // NOLINTBEGIN(bugprone-branch-clone)
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, architecture() / 10);
    ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, architecture() % 10);
    ATTRIBUTE(MULTIPROCESSOR_COUNT, 132);
    ATTRIBUTE(WARP_SIZE, 32);
    ATTRIBUTE(MAX_THREADS_PER_BLOCK, 1024);
    ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, 2048);
    ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, 32);
    ATTRIBUTE(MAX_BLOCK_DIM_X, 1024);
    ATTRIBUTE(MAX_BLOCK_DIM_Y, 1024);
    ATTRIBUTE(MAX_BLOCK_DIM_Z, 64);
    ATTRIBUTE(MAX_GRID_DIM_X, 0x7fffffff);
    ATTRIBUTE(MAX_GRID_DIM_Y, 65535);
    ATTRIBUTE(MAX_GRID_DIM_Z, 65535);
    ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, 65536);
    ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_per_multiprocessor() - 1024);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_per_multiprocessor());
    ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK, 1024);
    ATTRIBUTE(TOTAL_CONSTANT_MEMORY, 65536);
    ATTRIBUTE(L2_CACHE_SIZE, 50 << 20);
    ATTRIBUTE(CLOCK_RATE, 1980000);
    ATTRIBUTE(MEMORY_CLOCK_RATE, 2619000);
    ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH, 5120);
    ATTRIBUTE(COOPERATIVE_LAUNCH, 1);
    ATTRIBUTE(CLUSTER_LAUNCH, architecture() >= 90);
    ATTRIBUTE(UNIFIED_ADDRESSING, 1);
    ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1);
    ATTRIBUTE(INTEGRATED, 0);
    ATTRIBUTE(COMPUTE_MODE, 0);
    ATTRIBUTE(MEMORY_POOLS_SUPPORTED, 1);
    ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1);
    ATTRIBUTE(GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0);
    ATTRIBUTE(HANDLE_TYPE_FABRIC_SUPPORTED, 0);
    default:  // NOLINTEND(bugprone-branch-clone)
      throw Failure{refuse("device attribute " + std::to_string(which))};
  }
#undef ATTRIBUTE
}

void require_started() { require(machine().started_by == getpid(), CUDA_ERROR_NOT_INITIALIZED); }

void require_device(int device) {
  require_started();
  require(device >= 0 && device < device_count(), CUDA_ERROR_INVALID_DEVICE);
}

Context& primary(int device) {
  require_device(device);
  return machine().contexts.at(device);
}

Context& current_context() {
  require_started();
  require(current != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  require(!current->destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  must(machine().fatal);
  return *current;
}

Context& live_context(CUcontext handle) {
  require_started();
  auto* context = reinterpret_cast<Context*>(handle);
  require(immortal<LiveContexts>().contains(context), CUDA_ERROR_INVALID_CONTEXT);
  return *context;
}

int current_device() { return current ? current->device : -1; }

void note_fault(CUresult code) {
  constexpr std::array kFatal{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  if (std::ranges::count(kFatal, static_cast<int>(code))) machine().fatal = code;
}

DRYRUN_API int kernlaunchDryRunStarted() { return machine().started_by != 0; }

DRYRUN_API CUresult cuInit(unsigned flags) {
  return call([&] {
    require(flags == 0);
    require(device_count() > 0, CUDA_ERROR_NO_DEVICE);
    if (!machine().started_by) machine().started_by = getpid();
    require_started();  // CUDA does not survive a fork.
  });
}

DRYRUN_API CUresult cuDriverGetVersion(int* version) {
  return call([&] { out(version) = driver_version(); });
}

DRYRUN_API CUresult cuDeviceGetCount(int* count) {
  return call([&] {
    require_started();
    out(count) = device_count();
  });
}

DRYRUN_API CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] { out(device) = primary(ordinal).device; });
}

DRYRUN_API CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call([&] {
    require_device(device);
    require(name && length > 0);
    std::snprintf(name, length, "%s", device_name().c_str());
  });
}

DRYRUN_API CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  return call([&] {
    require_device(device);
    out(value) = attribute(which);
  });
}

DRYRUN_API CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    out(context) = primary(device).handle();
    ++primary(device).retained;
    immortal<LiveContexts>().insert(&primary(device));
  });
}

DRYRUN_API CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return call([&] {
    out(flags) = 0;
    out(active) = primary(device).retained > 0;
  });
}

DRYRUN_API CUresult cuCtxGetCurrent(CUcontext* context) {
  if (instant()) return *context = reinterpret_cast<CUcontext>(current), CUDA_SUCCESS;
  return call([&] {
    require_started();
    out(context) = reinterpret_cast<CUcontext>(current);
  });
}

DRYRUN_API CUresult cuCtxSetCurrent(CUcontext handle) {
  return call([&] {
    require_started();
    if (!handle) return pop_context();
    current = &live_context(handle);
  });
}

DRYRUN_API CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] {
    Context* below = current;
    require(context != nullptr);
    must(cuCtxSetCurrent(context));
    pushed.push_back(below);
  });
}

DRYRUN_API CUresult cuCtxPopCurrent(CUcontext* context) {
  return call([&] {
    require(current != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    if (context) *context = reinterpret_cast<CUcontext>(current);
    pop_context();
  });
}

DRYRUN_API CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  // The last release would destroy the context. Here it lives on.
  return call([&] { require(primary(device).retained > 0, CUDA_ERROR_INVALID_CONTEXT); });
}

DRYRUN_API CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  if (!context) return cuCtxGetDevice(device);
  return call([&] { out(device) = live_context(context).device; });
}

DRYRUN_API CUresult cuCtxGetDevice(CUdevice* device) {
  if (instant() && current) return *device = current->device, CUDA_SUCCESS;
  return call([&] {
    require_started();
    require(current != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    require(!current->destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    out(device) = current->device;
  });
}

DRYRUN_API CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return call([&] {
    require(peer && flags == 0);
    require(primary(current_context().device).peers.insert(live_context(peer).device).second,
            CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

DRYRUN_API CUresult cuCtxGetLimit(std::size_t* value, CUlimit which) {
  return call([&] { out(value) = limit(which); });
}

DRYRUN_API CUresult cuCtxSetLimit(CUlimit which, std::size_t value) {
  return call([&] {
    require(which != CU_LIMIT_PRINTF_FIFO_SIZE || !primary(current_context().device).has_printed);
    limit(which) = value;
  });
}

}  // namespace dryrun
