// What the native code knows of the Triton that this process has imported.
#pragma once

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

// clang-format off
// Triton's objects. A function is None if a program had replaced it, and then nothing matches it.
#define KERNLAUNCH_TRITON_OBJECTS(X)                                                              \
  X(jit_globals)        /* of triton.runtime.jit */                                               \
  X(compiler_globals)   /* of triton.compiler.compiler */                                         \
  X(allocation_module)  /* triton.runtime._allocation */                                          \
  X(environ_data)       /* the dict behind os.environ */                                          \
  X(injected_options)   /* the knobs that `run` adds to each call: see _triton/release.py */      \
  X(jit_class) X(compiled_class) X(config_class)                                                  \
  X(constexpr_class) X(dtype_class) X(descriptor_class)                                           \
  X(specialize)         /* native_specialize_impl */                                              \
  /* The functions that we stand in for, and call for whatever we do not serve. */                \
  X(jit_run) X(tuner_run) X(heuristics_run) X(kernel_getitem) X(compiled_getitem)                 \
  X(compute_cache_key)                                                                            \
  X(jit_run_code) X(tuner_run_code)  /* the code that those two were fingerprinted with */        \
  /* Those that a warm call skips, as long as they are still these. */                            \
  X(cache_key_property) X(active_property) X(run_property) X(launch_metadata) X(all_kwargs)       \
  X(hook_chain_call) X(init_handles)

// Our own Python, for the cold path. _native.pyi has the type of each.
#define KERNLAUNCH_TRITON_CALLBACKS(X)                                                            \
  X(current_device) X(allocate_profile_scratch) X(verifier) X(tune_with_lock) X(clear_nargs)      \
  X(describe_binder) X(kernel_name) X(is_skipped) X(device_lookup) X(fallback_error)

// How this release behaves. _triton/release.py documents each.
#define KERNLAUNCH_TRITON_FLAGS(X)                                                                \
  X(tf32_descriptors) X(passes_doubled_fp4_shape) X(small_tensor_workaround) X(unloads_modules)   \
  X(narrow_unsigned_takes_index) X(uint64_takes_index)
// clang-format on

// Python sets the objects and flags, as attributes of _native.triton_state, before it patches what
// reads them. An object is never released, so any thread may use one without a lock.
struct TritonState {
#define KERNLAUNCH_DECLARE(name) nb::handle name = Py_None;
  KERNLAUNCH_TRITON_OBJECTS(KERNLAUNCH_DECLARE)
  KERNLAUNCH_TRITON_CALLBACKS(KERNLAUNCH_DECLARE)
#undef KERNLAUNCH_DECLARE
#define KERNLAUNCH_DECLARE(name) bool name = false;
  KERNLAUNCH_TRITON_FLAGS(KERNLAUNCH_DECLARE)
#undef KERNLAUNCH_DECLARE

  // Our stand-ins, made when the module is loaded.
  nb::handle our_jit_run;
  nb::handle our_compute_cache_key;

  // The operator's settings, which may change at any time. `generation` counts the changes.
  std::atomic<bool> dispatching = false;
  std::atomic<bool> strict = false;
  std::atomic<bool> verifying = false;
  std::atomic<std::uintptr_t> generation = 1;
};

inline TritonState triton_state;

// How the active driver's current device and stream are found.
enum class DeviceLookup : std::uint8_t {
  Torch,    // by torch's C functions
  Context,  // the current context's device and the null stream, as Triton does without torch
  Python,   // by calling the driver object's own methods
};

// Gives the thread a context if it has none, on Triton's current device. Returns its device.
int attach_context();

}  // namespace kernlaunch
