#include "bindings/native/triton/jit/compiled.h"

#include "bindings/native/convert/values.h"
#include "bindings/native/triton/jit/dispatcher.h"
#include "bindings/native/triton/jit/grid.h"
#include "bindings/native/triton/jit/observed.h"

namespace kernlaunch {
namespace {

// A CompiledKernel is freed, and its module unloaded, with its last reference. So nothing of ours
// lives in it, and this cache refers to it weakly.
struct Recent {
  nb::object reference;
  WatchedKernel kernel;
  KernelSettings settings;
};

// Python may run here and reuse the slot, so the caller gets copies.
std::pair<Launchable, KernelSettings> look_up(PyObject* kernel) {
  Recent& slot = entry_for(gil_or_thread_local<std::array<Recent, 1024>>(), kernel);
  if (slot.reference && refers_to(slot.reference, kernel) &&
      slot.settings.generation == triton_state.generation) [[likely]] {
    if (Launchable target = slot.kernel.claim(); target.kernel)
      return {std::move(target), slot.settings};
  }
  KernelSettings settings;
  settings.read(kernel);
  nb::object reference = own(PyWeakref_NewRef(kernel, nullptr));
  Snapshot snapshot;
  Launchable target = Launchable::watch(snapshot, kernel);
  slot = {std::move(reference), {std::move(snapshot), target}, settings};
  return {std::move(target), settings};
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
  const auto [target, settings] = look_up(kernel);
  if (settings.skipped || outside != Fallback::None) [[unlikely]] {
    settings.note_fallback(settings.skipped ? Fallback::Skipped : outside);
    return {};
  }

  increment(settings.counters->fast_path);
  const char* name = settings.counters->name;
  if (triton_state.verifying && stream == Py_None) [[unlikely]] {
    triton_state.verifier.attr("check_stream")(name, reinterpret_cast<std::uintptr_t>(to.stream));
  }
  to.function = target.function;
  // Reading an unusual grid runs Python, which may change the kernel.
  const bool is_plain = read_plain_grid(grid, to.programs);
  if (!is_plain || triton_state.verifying) to.programs = read_any_grid(grid, name);
  finish_launch(environment, target, is_plain, grid, to, {call.args, call.positional});
  return nb::none();
}

}  // namespace kernlaunch
