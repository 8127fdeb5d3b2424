// What it takes to launch a CompiledKernel, remembered without keeping the kernel alive.
#pragma once

#include <utility>

#include "bindings/native/cpython/snapshot.h"
#include "bindings/native/triton/launch/launcher.h"

namespace kernlaunch {

// For the length of one call.
struct Launchable {
  static Launchable watch(Snapshot& snapshot, nb::handle kernel);

  nb::object kernel{};
  nb::object launcher_object{};
  const TritonLauncher* launcher = nullptr;  // null where Triton's Python protocol must be followed
  CUfunction function = nullptr;
  bool takes_key_frame = false;  // see TritonLauncher::launch_words
};

class WatchedKernel {
 public:
  WatchedKernel() = default;

  // `snapshot` is the one that `target` was read under.
  WatchedKernel(Snapshot snapshot, const Launchable& target);

  // Its kernel is null if something has changed.
  [[gnu::always_inline]] Launchable claim() const {
    if (!snapshot_.holds()) [[unlikely]] {
      return {};
    }
    if constexpr (!kFreeThreaded) return revived();
    // Had another thread freed either object since the first look, its container would have
    // changed.
    Launchable target = revived();
    return is_still(target) ? std::move(target) : Launchable{};
  }

  bool is_still(const Launchable& target) const {
    return snapshot_.holds() && target.kernel.is(kernel_) &&
           target.launcher_object.is(launcher_object_) && target.launcher == launcher_ &&
           target.function == function_;
  }

 private:
  static nb::object revive(nb::handle object) {
    return object && try_incref(object.ptr()) ? nb::steal(object) : nb::object();
  }

  [[gnu::always_inline]] Launchable revived() const {
    return {revive(kernel_), revive(launcher_object_), launcher_, function_, takes_key_frame_};
  }

  Snapshot snapshot_;
  nb::handle kernel_;
  nb::handle launcher_object_;
  const TritonLauncher* launcher_ = nullptr;
  CUfunction function_ = nullptr;
  bool takes_key_frame_ = false;
};

}  // namespace kernlaunch
