// JITFunction.run, warm.
#pragma once

#include "bindings/native/triton/jit/environment.h"
#include "bindings/native/triton/jit/globals.h"
#include "bindings/native/triton/jit/variants.h"

namespace kernlaunch {

class JitDispatcher final : public Dispatcher {
 public:
  static constexpr Layer kLayer = Layer::Jit;

  // kernel.run(...), whose keywords include `grid` and `warmup`.
  nb::object run(const Call& call) { return dispatch(call, nullptr); }

  // kernel[grid](...).
  nb::object run_with_grid(const Call& call, PyObject* grid) { return dispatch(call, grid); }

  void traverse(const Visitor& visit) const override;

 private:
  // What the kernel object says, for as long as `snapshot` holds.
  struct KernelGuards {
    Snapshot snapshot;
    Fallback verdict = Fallback::Patched;
    bool run_is_ours = false;
    std::uint32_t context_id = 0;  // stands in a key for the options that Triton adds
    nb::object debug;
    nb::object injected;
    Shared<CapturedGlobals> globals;
  };

  // One call on its way through.
  struct BoundCall {
    const Call& call;
    PyObject* subscript;  // the grid in kernel[grid], or null
    VariantTable& table;
    const Binding& binding;
    Objects values;
    DeviceStream current;
    int context_device;
  };

  nb::object dispatch(const Call& call, PyObject* subscript);
  void read_key(const BoundCall& bound, KeyReader& reader) const;
  nb::object launch(const BoundCall& bound, Variant& variant, Launchable& target,
                    KeyReader& reader);
  nb::object launch_after_python(const BoundCall& bound, Variant& variant, const Launchable& target,
                                 PyObject* grid, KeyReader& reader);
  static void submit(const BoundCall& bound, const Launchable& target, KeyReader& reader,
                     const LeadingArgs& to);

  void refresh();
  Fallback read_guards(KernelGuards& guards);
  bool globals_hold();
  Fallback make_table(int device);
  DeviceCaches watch_caches(Snapshot& snapshot, nb::handle device) const;
  [[gnu::noinline]] Fallback resolve(const BoundCall& bound, const KeyReader& reader,
                                     Launchable& target);
  nb::object keywords_for_binder(const Call& call) const;
  void verify(const BoundCall& bound, nb::handle kernel) const;

  nb::object fall_back(Fallback reason, const Call& call, PyObject* subscript);
  nb::object fall_back_on_argument(const BoundCall& bound, std::size_t position);
  nb::object run_in_triton(const Call& call, PyObject* subscript);

  static Environment& environment() { return gil_or_thread_local<Environment>(); }

  KernelGuards guards_;
  nb::dict context_ids_;
  std::vector<Shared<VariantTable>> tables_;  // by device
};

}  // namespace kernlaunch
