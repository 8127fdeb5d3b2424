#include "bindings/native/driver_calls.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <tuple>

#include "bindings/native/standalone/queue.h"
#include "launcher/device.h"
#include "launcher/error.h"
#include "launcher/module.h"

namespace kernlaunch {
namespace {

using Address = std::uintptr_t;
using Unlocked = nb::call_guard<WithoutGil>;

auto load_binary(const std::string& name, const nb::bytes& image, int shared, bool oversized,
                 int device) {
  const char* bytes = image.c_str();
  watch_torch_captures();
  const WithoutGil unlocked;
  ensure_context(device);
  const LoadedKernel kernel = load_kernel(name, bytes, {shared, oversized}, device);
  return std::tuple(reinterpret_cast<Address>(kernel.module),
                    reinterpret_cast<Address>(kernel.function), kernel.registers,
                    kernel.local_bytes, kernel.max_threads);
}

}  // namespace

void bind_driver_calls(nb::module_& module) {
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
  module.def("is_capturing",
             [](Address stream) { return is_capturing(reinterpret_cast<CUstream>(stream)); });
  module.def("load_kernel", load_binary);
  module.def("unload_module", [](Address handle) {
    watch_torch_captures();
    const WithoutGil unlocked;
    unload_module(reinterpret_cast<CUmodule>(handle));
  });
  module.def(
      "max_active_clusters",
      [](Address function, int shared, unsigned cluster) {
        return max_active_clusters(reinterpret_cast<CUfunction>(function), shared, cluster);
      },
      Unlocked());
}

}  // namespace kernlaunch
