// The modelled devices. Each has one context, its primary one.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>

#include "dryrun/call.h"

namespace dryrun {

inline constexpr std::size_t kDeviceMemory = std::size_t{80} << 30;

struct Context {
  int device = 0;
  int retained = 0;
  std::set<int> peers;
  std::map<CUlimit, std::size_t> limits{{CU_LIMIT_STACK_SIZE, 1024},
                                        {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20}};
};

int device_count();
int architecture();  // 90 for sm_90
std::string device_name();
int attribute(CUdevice_attribute which);

// Each throws the Failure that the real driver returns.
void require_started();
void require_device(int device);
Context& primary(int device);
Context& current_context();

// The device of the thread's context, or -1. Takes no lock.
int current_device();

// An error that the real driver never recovers from fails every later call here too.
void note_fault(CUresult code);

}  // namespace dryrun
