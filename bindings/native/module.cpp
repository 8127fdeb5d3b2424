#include "bindings/native/module.h"

#include "bindings/native/cpython/errors.h"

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

  for (const auto bind :
       {bind_layout_probes, bind_tensor_reader, bind_driver_calls, bind_counters, bind_profile,
        bind_stock_timer, bind_driver_costs, bind_images, bind_kernels, bind_memory,
        bind_triton_state, bind_triton_utils, bind_tensor_maps, bind_triton_cubins, bind_launcher,
        bind_bound_kernel, bind_arithmetic, bind_dispatch}) {
    bind(module);
  }
}
