#include "bindings/native/triton/host.h"

#include "bindings/native/snapshot.h"
#include "launcher/device.h"

namespace kernlaunch {

void configure(nb::handle release, nb::handle hook_chain_call, nb::handle allocation_module,
               nb::handle current_device, nb::handle allocate_profile, nb::handle verifier) {
  start_watching_dicts();
#define KERNLAUNCH_FLAG(name) host.name = is_true(release.attr(#name))
  KERNLAUNCH_FLAG(tf32_descriptors);
  KERNLAUNCH_FLAG(passes_doubled_fp4_shape);
  KERNLAUNCH_FLAG(small_tensor_workaround);
  KERNLAUNCH_FLAG(oversized_shared);
  KERNLAUNCH_FLAG(unloads_modules);
  KERNLAUNCH_FLAG(narrow_unsigned_takes_index);
  KERNLAUNCH_FLAG(uint64_takes_index);
#undef KERNLAUNCH_FLAG
  host.hook_chain_call = hook_chain_call.inc_ref();
  host.allocation_module = allocation_module.inc_ref();
  host.current_device = current_device.inc_ref();
  host.allocate_profile = allocate_profile.inc_ref();
  host.verifier = verifier.inc_ref();
}

int attach_context() {
  const int device = context_device();
  if (device != kNoDevice) [[likely]] {
    return device;
  }
  const int wanted = nb::cast<int>(host.current_device());
  const WithoutGil unlocked;
  return ensure_context(wanted);
}

}  // namespace kernlaunch
