// NVIDIA's libraries need the driver's private tables, so their calls are stood in for: work is
// recorded by name, and settings are ignored. Each stand-in declares only the arguments that it
// reads, and those before them.
#pragma once

#include "dryrun/call.h"

namespace dryrun {

inline constexpr int kLibrarySuccess = 0;

// Returns false if the dry run has reached its limit.
bool record_library_call(const char* name);

#define WORK(name, if_stopped) \
  DRYRUN_API int name() { return record_library_call(#name) ? kLibrarySuccess : (if_stopped); }
#define SETTING(name) \
  DRYRUN_API int name() { return kLibrarySuccess; }

// Stores a result.
template <typename T>
int answer(T* result, std::type_identity_t<T> value) {
  if (result) *result = value;
  return kLibrarySuccess;
}

// Zeros, which a real library reports as an uninitialised handle if another call gives it one.
inline void* library_handle() {
  static char zeros[1 << 16];
  return zeros;
}

}  // namespace dryrun
