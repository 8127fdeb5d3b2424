// Questions to the driver, and the few settings that Python makes itself.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/native/cpython/objects.h"
#include "launcher/device.h"

namespace kernlaunch {

void bind_driver_calls(nb::module_& module) {
  using Unlocked = nb::call_guard<WithoutGil>;
  module.def("driver_path", [] { return driver().path; });
  module.def("driver_version", [] { return driver().version; });
  module.def("device_count", device_count, Unlocked());
  module.def("device_name", device_name, Unlocked());
  module.def(
      "device_attribute",
      [](int device, int which) {
        return device_attribute(device, static_cast<CUdevice_attribute>(which));
      },
      Unlocked());
  module.def("device_address", device_address);
  module.def("use_device", use_device, Unlocked());
  module.def("ensure_context", ensure_context, Unlocked());
  module.def("set_printf_fifo_size", set_printf_fifo_size, Unlocked());
  module.def("is_capturing", [](std::uintptr_t stream) {
    return is_capturing(reinterpret_cast<CUstream>(stream));
  });
}

}  // namespace kernlaunch
