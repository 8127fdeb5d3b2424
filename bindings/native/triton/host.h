// The Triton that this process has imported: how its release behaves, and its objects that we use.
#pragma once

#include "bindings/native/python.h"

namespace kernlaunch {

// Filled once, by configure(). The flags are documented in kernlaunch/_triton/release.py. The
// objects are never released.
struct TritonHost {
  bool tf32_descriptors = false;
  bool passes_doubled_fp4_shape = false;
  bool small_tensor_workaround = false;
  bool oversized_shared = false;
  bool unloads_modules = false;
  bool narrow_unsigned_takes_index = false;
  bool uint64_takes_index = false;

  nb::handle hook_chain_call;  // HookChain.__call__, or False if it is not the one we know
  nb::handle allocation_module;
  nb::handle current_device;    // () -> int
  nb::handle allocate_profile;  // (size, align, stream) -> buffer

  nb::handle verifier;  // kernlaunch._triton.verify

  std::atomic<bool> verifying = false;  // may change at any time
};

inline TritonHost host;

void configure(nb::handle release, nb::handle hook_chain_call, nb::handle allocation_module,
               nb::handle current_device, nb::handle allocate_profile, nb::handle verifier);

// Gives the thread a context if it has none, on Triton's current device. Returns its device.
int attach_context();

}  // namespace kernlaunch
