#include "bindings/native/counters.h"
#include "bindings/native/dispatch/entry.h"
#include "bindings/native/driver_calls.h"
#include "bindings/native/errors.h"
#include "bindings/native/profile.h"
#include "bindings/native/standalone/bindings.h"
#include "bindings/native/torch_route.h"
#include "bindings/native/triton/host.h"
#include "bindings/native/triton/launcher_object.h"
#include "bindings/native/triton/tensor_map_object.h"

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

  module.def("configure", configure);
  module.def("reads_natively", [](nb::handle object) {
    CudaTensor tensor;
    return torch_route().read(object.ptr(), tensor);
  });
  bind_counters(module);
  bind_dispatch(module);
  bind_driver_calls(module);
  bind_driver_costs(module);
  bind_profile(module);
  bind_images(module);
  bind_kernels(module);
  bind_launcher(module);
  bind_memory(module);
  bind_tensor_maps(module);
}
