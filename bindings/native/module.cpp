#include "bindings/native/cpython/errors.h"

namespace kernlaunch {

// Each part adds its own types and functions to the module.
void bind_layout_probes(nb::module_& module);
void bind_tensor_reader(nb::module_& module);
void bind_driver_calls(nb::module_& module);

void bind_counters(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_stock_timer(nb::module_& module);
void bind_driver_costs(nb::module_& module);

void bind_images(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_memory(nb::module_& module);

void bind_triton_state(nb::module_& module);
void bind_triton_utils(nb::module_& module);
void bind_tensor_maps(nb::module_& module);
void bind_triton_cubins(nb::module_& module);
void bind_launcher(nb::module_& module);
void bind_bound_kernel(nb::module_& module);
void bind_arithmetic(nb::module_& module);
void bind_dispatch(nb::module_& module);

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

  for (const auto bind :
       {bind_layout_probes, bind_tensor_reader, bind_driver_calls, bind_counters, bind_profile,
        bind_stock_timer, bind_driver_costs, bind_images, bind_kernels, bind_memory,
        bind_triton_state, bind_triton_utils, bind_tensor_maps, bind_triton_cubins, bind_launcher,
        bind_bound_kernel, bind_arithmetic, bind_dispatch}) {
    bind(module);
  }
}
