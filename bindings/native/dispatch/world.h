// Triton's classes and functions that dispatch compares against, and the operator's settings.
#pragma once

#include <cstdint>

#include "bindings/native/python.h"

namespace kernlaunch {

// Each is the attribute of the same name on kernlaunch._triton.dispatch.World, which documents it.
// clang-format off
#define KERNLAUNCH_WORLD(X)                                                                        \
  X(jit_module) X(compiler_module) X(environ_data) X(jit_class) X(config_class) X(constexpr_class) \
  X(dtype_class) X(descriptor_class) X(compiled_class) X(specialize) X(jit_run) X(tuner_run)       \
  X(jit_run_code) X(tuner_run_code) X(heuristics_run) X(kernel_getitem) X(compiled_getitem)        \
  X(compute_cache_key) X(cache_key_property) X(active_property) X(run_property) X(launch_metadata) \
  X(all_kwargs) X(init_handles) X(tune_alone) X(clear_nargs) X(describe_binder) X(describe_kernel) \
  X(describe_driver) X(fallback_error)
// clang-format on

// Filled before anything is patched, and never released.
struct World {
#define KERNLAUNCH_DECLARE(name) nb::handle name;
  KERNLAUNCH_WORLD(KERNLAUNCH_DECLARE)
#undef KERNLAUNCH_DECLARE
  bool injects_fpsan = false;

  nb::handle our_jit_run;
  nb::handle our_compute_cache_key;

  // The settings, which may change at any time.
  std::atomic<bool> enabled = false;
  std::atomic<bool> strict = false;
  std::atomic<std::uintptr_t> generation = 1;
};

inline World world;

}  // namespace kernlaunch
