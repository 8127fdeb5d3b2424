#include "bindings/native/triton/jit/observed.h"

#include "bindings/native/cpython/call.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

bool adds_metadata(nb::handle kernel) {
  const nb::object function = find_attr(get_attr(kernel, names.src), names.fn);
  return !function || !find_attr(function, names.launch_metadata).is_none();
}

// What CompiledKernel.launch_metadata gives for a kernel that adds none.
nb::object plain_metadata(nb::handle kernel, CUstream stream) {
  nb::dict data;
  data[names.name] = get_attr(kernel, names.name);
  data[names.function] = get_attr(kernel, names.function);
  data[names.stream] = reinterpret_cast<std::uintptr_t>(stream);
  return nb::object(triton_state.compiler_globals[names.LazyDict])(data);
}

}  // namespace

void finish_launch(const Environment& environment, const Launchable& target, bool is_current,
                   nb::handle grid, const LeadingArgs& to, Objects values) {
  const TritonLauncher* launcher = is_current ? target.launcher : nullptr;
  if (launcher && environment.hooks_idle()) [[likely]] {
    return launcher->launch(to, {}, values);
  }
  const nb::handle kernel = target.kernel;
  const nb::object knobs =
      get_attr(nb::object(triton_state.jit_globals[names.knobs]), names.runtime);
  const nb::object enter = get_attr(knobs, names.launch_enter_hook);
  const nb::object exit = get_attr(knobs, names.launch_exit_hook);
  if (launcher && !adds_metadata(kernel)) {
    const nb::object metadata = enter.is_none() ? nb::none() : plain_metadata(kernel, to.stream);
    return launcher->launch(to, {metadata.ptr(), enter.ptr(), exit.ptr()}, values);
  }

  const Call call{values.data(), values.size(), nullptr};
  const nb::int_ stream(reinterpret_cast<std::uintptr_t>(to.stream));
  const nb::object metadata = call.on(get_attr(kernel, names.launch_metadata), {grid, stream});
  // With no enter hook, Triton would go on to launch the handle of a kernel that was unloaded.
  if (find_attr(kernel, names.module).is_none()) get_attr(kernel, names._init_handles)();
  const nb::object run = get_attr(kernel, names.run);
  // The hooks are read again, as loading the kernel may have set them.
  call.on(run, {nb::int_(to.programs.x), nb::int_(to.programs.y), nb::int_(to.programs.z), stream,
                get_attr(kernel, names.function), get_attr(kernel, names.packed_metadata), metadata,
                get_attr(knobs, names.launch_enter_hook), get_attr(knobs, names.launch_exit_hook)});
}

}  // namespace kernlaunch
