// The launcher of one compiled Triton kernel.
#pragma once

#include <string>

#include "bindings/native/counters.h"
#include "bindings/native/profile.h"
#include "bindings/native/triton/packer.h"

namespace kernlaunch {

// Where one launch goes. The grid counts Triton's programs, each of which is one cluster.
struct Destination {
  Grid programs;
  CUstream stream;
  CUfunction function;

  // Triton skips a grid whose product is not positive, and leaves the rest to the driver.
  bool is_empty() const {
    const auto [x, y, z] = programs;
    return x == 0 || y == 0 || z == 0 || (x ^ y ^ z) < 0;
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
  void launch(const Destination& to, const LaunchPlan& plan, const Hooks& hooks,
              Objects args) const;

  // For a caller that has filled `frame` from `args` itself, one word for each parameter. The
  // frame needs room for two more words. Only for a launcher that takes_words().
  void launch_words(const Destination& to, Word* frame, Objects args) const {
    frame[layout_.frame_words() - 2] = frame[layout_.frame_words() - 1] = 0;
    submit(to, plan_, frame, args);
  }

  // True if the kernel has these types, `count` parameters of a word each, and no scratch.
  bool takes_words(nb::handle types, std::size_t count) const;

  const LaunchPlan& plan() const { return plan_; }
  const Signature& signature() const { return layout_.signature(); }
  Counters& counters() const { return counters_; }

  // The options for the warps, blocks per cluster and shared memory that a caller states.
  LaunchOptions options_for(PyObject* packed_metadata) const;

 private:
  struct Scratch {
    std::int64_t size;
    std::int64_t align;
  };

  TritonLauncher(nb::handle spec, Signature signature);

  nb::object allocate(nb::handle allocator, const Scratch& scratch, const Destination& to) const;
  void submit(const Destination& to, const LaunchPlan& plan, Word* frame, Objects args) const;
  void verify(const Word* frame, Objects args) const;

  nb::object spec_;
  std::string prefix_;  // of error messages
  Packer packer_;
  bool is_given_scratch_;
  FrameLayout layout_;
  LaunchPlan plan_;
  std::int64_t num_ctas_;
  Scratch global_scratch_;
  Scratch profile_scratch_;
  Counters& counters_;
};

}  // namespace kernlaunch
