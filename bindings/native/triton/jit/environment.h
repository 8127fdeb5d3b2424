// What every Triton call depends on: the knobs, the hooks, the active driver, device and stream.
#pragma once

#include "bindings/native/cpython/snapshot.h"
#include "bindings/native/telemetry/counters.h"
#include "bindings/native/torch/streams.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {

// There is one gil_or_thread_local().
class Environment {
 public:
  // Fallback::None if calls may take the native path.
  Fallback check() {
    if (!holds()) [[unlikely]] {
      refresh();
    }
    return verdict_;
  }

  bool holds() const { return snapshot_.holds(); }

  // These describe the last check().
  bool hooks_idle() const { return hooks_idle_; }
  const nb::object& injected() const { return injected_; }  // options that Triton adds to a call

  // Changes whenever the above may have.
  const std::uintptr_t& generation() const { return generation_; }

  // Never cached. Only after a check() that passed.
  DeviceStream device_stream() const {
    DeviceStream current;
    if (lookup_ == DeviceLookup::Torch && TorchStreams::current(current)) [[likely]] {
      return current;
    }
    return ask_triton();
  }

 private:
  void refresh();
  Fallback read_knobs(Snapshot& snapshot, nb::handle knobs);
  bool read_injected(Snapshot& snapshot, nb::handle knobs);
  Fallback read_driver(Snapshot& snapshot, nb::handle drivers);
  DeviceStream ask_triton() const;

  Snapshot snapshot_;
  Fallback verdict_ = Fallback::Patched;
  bool hooks_idle_ = false;
  DeviceLookup lookup_ = DeviceLookup::Python;
  std::uintptr_t generation_ = 0;
  nb::object injected_;
  nb::object driver_;
};

}  // namespace kernlaunch
