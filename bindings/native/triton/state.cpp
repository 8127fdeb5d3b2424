#include "bindings/native/triton/state.h"

#include "bindings/native/cpython/snapshot.h"
#include "launcher/device.h"

namespace kernlaunch {

int attach_context() {
  const int device = context_device();
  if (device != kNoDevice) [[likely]] {
    return device;
  }
  const int wanted = nb::cast<int>(triton_state.current_device());
  const WithoutGil unlocked;
  return ensure_context(wanted);
}

void bind_triton_state(nb::module_& module) {
  nb::class_<TritonState> state(module, "TritonState");
  const auto bind_object = [&](const char* name, nb::handle& field) {
    state.def_prop_rw(
        name, [&field](const TritonState&) { return field; },
        [&field](TritonState&, nb::handle value) { field = value.inc_ref(); },
        nb::for_setter(nb::arg().none()));
  };
#define KERNLAUNCH_BIND(name) bind_object(#name, triton_state.name);
  KERNLAUNCH_TRITON_OBJECTS(KERNLAUNCH_BIND)
  KERNLAUNCH_TRITON_CALLBACKS(KERNLAUNCH_BIND)
#undef KERNLAUNCH_BIND

  state.def("set_release", [](TritonState& self, nb::handle release) {
    start_watching_dicts();
#define KERNLAUNCH_READ(name) self.name = is_true(release.attr(#name));
    KERNLAUNCH_TRITON_FLAGS(KERNLAUNCH_READ)
#undef KERNLAUNCH_READ
  });
  state.def(
      "set_mode",
      [](TritonState& self, bool dispatching, bool strict, bool verifying) {
        self.verifying = verifying;
        self.dispatching = dispatching;
        self.strict = strict;
        ++self.generation;
      },
      nb::kw_only(), nb::arg("dispatching") = false, nb::arg("strict") = false,
      nb::arg("verifying") = false);
  module.attr("triton_state") = nb::cast(&triton_state, nb::rv_policy::reference);

  nb::enum_<DeviceLookup>(module, "DeviceLookup")
      .value("TORCH", DeviceLookup::Torch)
      .value("CONTEXT", DeviceLookup::Context)
      .value("PYTHON", DeviceLookup::Python);
}

}  // namespace kernlaunch
