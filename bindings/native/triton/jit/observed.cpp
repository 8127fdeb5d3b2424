#include "bindings/native/triton/jit/observed.h"

#include "bindings/native/cpython/call.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

nb::object call_with(nb::handle function, std::initializer_list<nb::handle> leading, Objects rest) {
  ObjectBuffer args(leading.size() + rest.size());
  std::ranges::copy(rest, std::ranges::transform(leading, args.data(), [](nb::handle object) {
                            return object.ptr();
                          }).out);
  return own(
      PyObject_Vectorcall(function.ptr(), args.data(), leading.size() + rest.size(), nullptr));
}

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

bool launch_with_hooks(const Environment& environment, const Launchable& target,
                       const LeadingArgs& to, Objects values) {
  if (adds_metadata(target.kernel)) return false;
  const nb::object knobs = environment.runtime_knobs();
  const nb::object enter = get_attr(knobs, names.launch_enter_hook);
  const nb::object exit = get_attr(knobs, names.launch_exit_hook);
  const nb::object metadata =
      enter.is_none() ? nb::none() : plain_metadata(target.kernel, to.stream);
  target.launcher->launch(to, target.launcher->plan(), {metadata.ptr(), enter.ptr(), exit.ptr()},
                          values);
  return true;
}

void launch_as_triton_does(nb::handle kernel, nb::handle grid, const GridItems& items,
                           nb::handle stream, Objects values) {
  const nb::object metadata =
      call_with(get_attr(kernel, names.launch_metadata), {grid, stream}, values);
  // With no enter hook, Triton would go on to launch the handle of a kernel that was unloaded.
  if (find_attr(kernel, names.module).is_none()) get_attr(kernel, names._init_handles)();
  const nb::object run = get_attr(kernel, names.run);
  const nb::object runtime =
      get_attr(nb::object(triton_state.jit_globals[names.knobs]), names.runtime);
  call_with(run,
            {items.sizes[0], items.sizes[1], items.sizes[2], stream,
             get_attr(kernel, names.function), get_attr(kernel, names.packed_metadata), metadata,
             get_attr(runtime, names.launch_enter_hook), get_attr(runtime, names.launch_exit_hook)},
            values);
}

}  // namespace kernlaunch
