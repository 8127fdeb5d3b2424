#include "bindings/native/cpython/errors.h"

namespace kernlaunch {

// Each part of the module defines its bind_<part>(), which adds its own types and functions.
// clang-format off
#define KERNLAUNCH_PARTS(X) \
  X(layout_probes) X(tensor_reader) X(driver_calls) X(counters) X(profile) X(stock_timer) \
  X(driver_costs) X(images) X(kernels) X(memory) X(triton_state) X(triton_utils) X(tensor_maps) \
  X(triton_cubins) X(launcher) X(bound_kernel) X(arithmetic) X(dispatch)
// clang-format on

#define KERNLAUNCH_DECLARE(part) void bind_##part(nb::module_& module);
KERNLAUNCH_PARTS(KERNLAUNCH_DECLARE)

}  // namespace kernlaunch

NB_MODULE(_native, module) {
  using namespace kernlaunch;
  // Triton keeps our functions in objects that outlive the interpreter's last collection.
  nb::set_leak_warnings(false);
  intern_names();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const nb::builtin_exception&) {
      throw;
    } catch (const std::exception&) {
      set_python_error();
    }
  });

#define KERNLAUNCH_BIND(part) bind_##part(module);
  KERNLAUNCH_PARTS(KERNLAUNCH_BIND)
}
