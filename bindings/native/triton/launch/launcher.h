// The launcher of one compiled Triton kernel.
#pragma once

#include <string>

#include "bindings/native/telemetry/counters.h"
#include "bindings/native/telemetry/profile.h"
#include "bindings/native/triton/launch/kernel_abi.h"
#include "bindings/native/triton/launch/packer.h"

namespace kernlaunch {

// What a launcher takes before the metadata and the kernel's arguments. The grid counts Triton's
// programs, each of which is one cluster.
struct LeadingArgs {
  Grid programs;
  CUstream stream;
  CUfunction function;

  // Triton skips a grid whose product is not positive, and leaves the rest to the driver.
  bool is_empty() const {
    const bool is_negative = (programs.x ^ programs.y ^ programs.z) < 0;
    return programs.has_zero() || is_negative;
  }
};

// An int32 grid size. `axis` is 0, 1 or 2.
std::int64_t read_axis(int axis, PyObject* size);

struct Hooks {
  PyObject* metadata = Py_None;
  PyObject* enter = Py_None;
  PyObject* exit = Py_None;
};

// Immutable once built.
class TritonLauncher {
 public:
  // `spec` is a kernlaunch._triton.spec.Spec.
  explicit TritonLauncher(nb::handle spec);

  // What `compiled.run(...)` does: grid x, y and z, stream, function, packed metadata, launch
  // metadata, the two hooks, and then the kernel's arguments.
  void call(Objects args) const;

  // Allocates scratch, runs the hooks, packs `args` and launches.
  void launch(const LeadingArgs& to, const Hooks& hooks, Objects args) const {
    launch(to, plan_, hooks, args);
  }

  // For a caller that has filled `frame` from `args` itself, one word for each parameter. The
  // frame needs room for two more words. Only for a launcher that takes_key_frame().
  void launch_packed(const LeadingArgs& to, Word* frame, Objects args) const {
    frame[layout_.frame_words() - 2] = frame[layout_.frame_words() - 1] = 0;
    submit(to, plan_, frame, args);
  }

  // True if the kernel has these types, `count` parameters of a word each, and no scratch.
  bool takes_key_frame(nb::handle types, std::size_t count) const;

  const LaunchPlan& plan() const { return plan_; }
  const Signature& signature() const { return layout_.signature(); }
  Counters& counters() const { return counters_; }

  // The options that (warps, blocks per cluster, shared memory) give.
  LaunchOptions options_for(PyObject* packed_metadata) const;

 private:
  TritonLauncher(nb::handle spec, Signature signature);

  void launch(const LeadingArgs& to, const LaunchPlan& plan, const Hooks& hooks,
              Objects args) const;
  nb::object allocate(nb::handle allocator, std::size_t scratch, const LeadingArgs& to) const;
  void submit(const LeadingArgs& to, const LaunchPlan& plan, Word* frame, Objects args) const;
  void verify(const Word* frame, Objects args) const;

  nb::object spec_;
  std::string prefix_;  // of error messages
  Packer packer_;
  bool is_given_scratch_;
  FrameLayout layout_;
  KernelAbi abi_;
  LaunchPlan plan_;
  Counters& counters_;
};

}  // namespace kernlaunch
