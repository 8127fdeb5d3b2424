// What every Triton call depends on: the knobs, the hooks, the active driver, device and stream.
#pragma once

#include "bindings/native/counters.h"
#include "bindings/native/snapshot.h"
#include "bindings/native/torch_route.h"

namespace kernlaunch {

struct Place {
  int device;  // Triton's current device
  CUstream stream;
};

// There is one per_thread().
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
  nb::object enter_hook() const { return enter_hook_; }
  nb::object exit_hook() const { return exit_hook_; }
  const nb::object& injected() const { return injected_; }  // options that Triton adds to a call

  // Changes whenever the above may have.
  const std::uintptr_t& generation() const { return generation_; }

  // Never cached. Only after a check() that passed.
  Place place() const {
    signed char device = 0;
    CUstream stream = nullptr;
    if (route_ == Route::Torch && !torch_.get_device(&device) &&
        !torch_.get_stream(device, &stream)) [[likely]] {
      return {device, stream};
    }
    return place_without_torch();
  }

 private:
  enum class Route { Python, Torch, Context };

  void refresh();
  Fallback read_knobs(Snapshot& snapshot, nb::handle knobs);
  Fallback read_driver(Snapshot& snapshot, nb::handle drivers);
  Place place_without_torch() const;

  Snapshot snapshot_;
  Fallback verdict_ = Fallback::Patched;
  bool hooks_idle_ = false;
  Route route_ = Route::Python;
  TorchPlace torch_;
  std::uintptr_t generation_ = 0;
  nb::object enter_hook_;
  nb::object exit_hook_;
  nb::object injected_;
  nb::object driver_;
};

}  // namespace kernlaunch
