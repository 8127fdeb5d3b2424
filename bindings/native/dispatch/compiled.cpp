#include "bindings/native/dispatch/compiled.h"

#include "bindings/native/dispatch/environment.h"
#include "bindings/native/dispatch/grid.h"
#include "bindings/native/dispatch/watched_kernel.h"
#include "bindings/native/scatter.h"
#include "bindings/native/values.h"

namespace kernlaunch {
namespace {

// A CompiledKernel is freed, and its module unloaded, with its last reference. So nothing of ours
// lives in it, and this cache refers to it weakly.
struct Recent {
  nb::object reference;
  WatchedKernel kernel;

  bool is_for(PyObject* object) const {
    return reference &&
           load(reinterpret_cast<PyWeakReference*>(reference.ptr())->wr_object) == object;
  }
};

Launchable launchable(PyObject* kernel) {
  auto& cache = per_thread<std::array<Recent, 1024>>();
  Recent& slot = entry_for(cache, kernel);
  Launchable target = slot.is_for(kernel) ? slot.kernel.claim() : Launchable{};
  if (!target.kernel) [[unlikely]] {
    nb::object reference = own(PyWeakref_NewRef(kernel, nullptr));
    Snapshot snapshot;
    target = Launchable::watch(snapshot, kernel);
    slot = {std::move(reference), {std::move(snapshot), target}};
  }
  return target;
}

}  // namespace

nb::object run_compiled(PyObject* kernel, PyObject* grid, const Call& call) {
  const Objects keywords = call.names();
  if (keywords.size() > 1 || (keywords.size() == 1 && index_of(keywords, names.stream) < 0))
    return {};
  PyObject* stream = keywords.empty() ? Py_None : call.args[call.positional];
  Destination to{};
  Environment& environment = per_thread<Environment>();
  if (environment.check() != Fallback::None || !environment.hooks_idle() ||
      !read_plain_grid(grid, to.programs) || Py_SIZE(grid) < 3 ||
      (stream != Py_None && !PyLong_Check(stream))) {
    return {};
  }
  to.stream = stream == Py_None ? environment.place().stream : read_handle<CUstream>(stream);
  const Launchable target = launchable(kernel);
  if (!target.launcher) return {};
  to.function = target.function;
  add(target.launcher->counters().fast_path);
  target.launcher->launch(to, target.launcher->plan(), {}, {call.args, call.positional});
  return nb::none();
}

}  // namespace kernlaunch
