#include "bindings/native/triton/jit/compiled.h"

#include "bindings/native/convert/values.h"
#include "bindings/native/cpython/hash.h"
#include "bindings/native/triton/jit/dispatcher.h"
#include "bindings/native/triton/jit/observed.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

struct Target {
  Launchable launchable;
  Counters* counters = nullptr;
  bool skipped = false;
};

// A CompiledKernel is freed, and its module unloaded, with its last reference. So nothing of ours
// lives in it, and this cache refers to it weakly.
struct Recent {
  nb::object reference;
  WatchedKernel kernel;
  Counters* counters = nullptr;
  bool skipped = false;
};

[[gnu::noinline]] Target look_again(Recent& slot, PyObject* kernel) {
  Snapshot snapshot;
  snapshot.watch_word(&triton_state.generation);
  const nb::object name = triton_state.kernel_name(nb::handle(kernel));
  nb::object reference = own(PyWeakref_NewRef(kernel, nullptr));
  Target target{Launchable::watch(snapshot, kernel), &counters_for(text_of(name)),
                is_true(triton_state.is_skipped(name))};
  slot = {std::move(reference),
          {std::move(snapshot), target.launchable},
          target.counters,
          target.skipped};
  return target;
}

Target target_of(PyObject* kernel) {
  Recent& slot = entry_for(gil_or_thread_local<std::array<Recent, 1024>>(), kernel);
  if (slot.reference && refers_to(slot.reference, kernel)) [[likely]] {
    Target target{slot.kernel.claim(), slot.counters, slot.skipped};
    if (target.launchable.kernel) return target;
  }
  return look_again(slot, kernel);
}

// Triton's runner takes the keyword `stream` alone, and a grid of at least three sizes.
bool is_well_formed(PyObject* grid, const Call& call) {
  const Objects keywords = call.names();
  if (keywords.size() > 1 || (keywords.size() == 1 && index_of(keywords, names.stream) < 0)) {
    return false;
  }
  return (PyTuple_Check(grid) || PyList_Check(grid)) && Py_SIZE(grid) >= 3;
}

}  // namespace

nb::object run_compiled(PyObject* kernel, PyObject* grid, const Call& call) {
  if (!is_well_formed(grid, call)) return {};
  PyObject* stream = call.names().empty() ? Py_None : call.args[call.positional];
  if (stream != Py_None && !PyLong_Check(stream)) return {};

  Environment& environment = gil_or_thread_local<Environment>();
  const Fallback outside = environment.check();
  LeadingArgs to{};
  if (outside == Fallback::None) {
    to.stream =
        stream == Py_None ? environment.device_stream().stream : read_handle<CUstream>(stream);
  }
  const auto [target, counters, skipped] = target_of(kernel);
  if (skipped || outside != Fallback::None) [[unlikely]] {
    note_fallback(*counters, skipped ? Fallback::Skipped : outside);
    return {};
  }

  increment(counters->fast_path);
  const auto stream_object = [&] { return nb::int_(reinterpret_cast<std::uintptr_t>(to.stream)); };
  const Objects values(call.args, call.positional);
  if (triton_state.verifying && stream == Py_None) [[unlikely]] {
    triton_state.verifier.attr("check_stream")(counters->name, stream_object());
  }
  if (target.launcher && read_plain_grid(grid, to.programs)) [[likely]] {
    to.function = target.function;
    if (triton_state.verifying) [[unlikely]] {
      triton_state.verifier.attr("check_grid")(
          counters->name, nb::handle(grid),
          nb::make_tuple(to.programs.x, to.programs.y, to.programs.z));
    }
    if (environment.hooks_idle()) [[likely]] {
      target.launcher->launch(to, target.launcher->plan(), {}, values);
      return nb::none();
    }
    if (launch_with_hooks(environment, target, to, values)) return nb::none();
  }
  launch_as_triton_does(kernel, grid, GridItems(grid, counters->name), stream_object(), values);
  return nb::none();
}

}  // namespace kernlaunch
