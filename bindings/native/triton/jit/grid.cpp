#include "bindings/native/triton/jit/grid.h"

#include "bindings/native/cpython/errors.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

Grid read_sequence(nb::handle grid) {
  const Py_ssize_t size = PyObject_Size(grid.ptr());
  if (size < 0 && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    refuse(PyExc_TypeError, "the grid is ", describe(grid.ptr()),
           ", and must be a sequence of one to three ints, such as (n,)");
  }
  if (size < 0) nb::raise_python_error();
  if (size == 0) refuse(PyExc_IndexError, "the grid is empty, and needs one to three ints");
  const auto read = [&](int axis) {
    return axis < size ? read_axis(axis, nb::object(grid[nb::int_(axis)]).ptr()) : 1;
  };
  return {read(0), read(1), read(2)};
}

}  // namespace

Grid read_any_grid(nb::handle grid, const char* kernel) {
  Grid sizes;
  try {
    if (!read_plain_grid(grid.ptr(), sizes)) sizes = read_sequence(grid);
  } catch (const std::exception&) {
    rethrow_with_prefix(concat(kernel, ": "));
  }
  if (triton_state.verifying) {
    triton_state.verifier.attr("check_grid")(kernel, grid,
                                             nb::make_tuple(sizes.x, sizes.y, sizes.z));
  }
  return sizes;
}

}  // namespace kernlaunch
