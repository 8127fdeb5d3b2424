// The modelled devices. Each has its primary context, and any green contexts that are made of it.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>

#include "dryrun/call.h"
#include "dryrun/handles.h"

namespace dryrun {

inline constexpr std::size_t kDeviceMemory = std::size_t{80} << 30;

struct Context {
  int device = 0;

  // Of a green context.
  CUgreenCtx green = nullptr;
  unsigned share = 0;
  bool destroyed = false;

  // Of a primary context, and shared by its green contexts.
  int retained = 0;
  bool has_printed = false;
  std::set<int> peers;
  std::map<CUlimit, std::size_t> limits{{CU_LIMIT_STACK_SIZE, 1024},
                                        {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20}};

  CUcontext handle() { return reinterpret_cast<CUcontext>(this); }
  unsigned multiprocessors() const;
};
using GreenContexts = Handles<CUgreenCtx, Context>;
using LiveContexts = std::set<const Context*>;

int driver_version();  // 13000 for CUDA 13.0
int device_count();
int architecture();  // 90 for sm_90
std::string device_name();
int attribute(CUdevice_attribute which);

// Each throws the Failure that the real driver returns.
void require_started();
void require_device(int device);
Context& primary(int device);
Context& current_context();
Context& live_context(CUcontext handle);

// The device of the thread's context, or -1. Takes no lock.
int current_device();

// An error that the real driver never recovers from fails every later call here too.
void note_fault(CUresult code);

}  // namespace dryrun
