#include "bindings/native/dispatch/grid.h"

#include "bindings/native/dispatch/call.h"
#include "bindings/native/dispatch/world.h"
#include "bindings/native/errors.h"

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

}  // namespace

GridItems::GridItems(nb::handle grid, const std::string& kernel) {
  const Py_ssize_t size = PyObject_Size(grid.ptr());
  if (size < 0 && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    refuse(PyExc_TypeError, kernel, ": the grid is ", describe(grid.ptr()),
           ", and must be a sequence of one to three ints, such as (n,)");
  }
  if (checked(static_cast<int>(std::min<Py_ssize_t>(size, 3))) == 0) {
    refuse(PyExc_IndexError, kernel, ": the grid is empty, and needs one to three ints");
  }
  for (int axis = 0; axis < 3; ++axis) {
    sizes[axis] =
        axis < size ? own(PyObject_GetItem(grid.ptr(), nb::int_(axis).ptr())) : nb::int_(1);
  }
}

Grid GridItems::read(const std::string& kernel) const {
  try {
    return {read_axis(0, sizes[0].ptr()), read_axis(1, sizes[1].ptr()),
            read_axis(2, sizes[2].ptr())};
  } catch (const std::exception&) {
    rethrow_about(kernel + ": ");
  }
}

void launch_as_triton_does(nb::handle kernel, nb::handle grid, const GridItems& items,
                           nb::handle stream, Objects values) {
  const nb::object metadata =
      call_with(get_attr(kernel, names.launch_metadata), {grid, stream}, values);
  const nb::object run = get_attr(kernel, names.run);  // Loads the kernel, so it comes first.
  const nb::object runtime = get_attr(nb::object(world.jit_module[names.knobs]), names.runtime);
  call_with(run,
            {items.sizes[0], items.sizes[1], items.sizes[2], stream,
             get_attr(kernel, names.function), get_attr(kernel, names.packed_metadata), metadata,
             get_attr(runtime, names.launch_enter_hook), get_attr(runtime, names.launch_exit_hook)},
            values);
}

}  // namespace kernlaunch
