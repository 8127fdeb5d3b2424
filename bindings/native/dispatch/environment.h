// What every Triton call depends on: the knobs, the hooks, the active driver, device and stream.
#pragma once

#include "bindings/native/counters.h"
#include "bindings/native/snapshot.h"
#include "bindings/native/torch_route.h"

namespace kernlaunch {

struct Place {
  int device;  // Triton's current device
  CUstream stream;

  bool operator==(const Place&) const = default;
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
  nb::object runtime_knobs() const { return runtime_knobs_; }
  const nb::object& injected() const { return injected_; }  // options that Triton adds to a call

  // Changes whenever the above may have.
  const std::uintptr_t& generation() const { return generation_; }

  // Never cached. Only after a check() that passed.
  Place place() const {
    Place place;
    if (route_ == Route::Torch && ask_torch(place)) [[likely]] {
      return place;
    }
    return place_without_torch();
  }

 private:
  enum class Route { Python, Torch, Context };

  bool ask_torch(Place& place) const {
    signed char device = 0;
    CUstream stream = nullptr;
    if (torch_.get_device(&device) || torch_.get_stream(device, &stream)) return false;
    place = {device, stream};
    return true;
  }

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
  nb::object runtime_knobs_;
  nb::object injected_;
  nb::object driver_;
};

}  // namespace kernlaunch
