#include "bindings/native/triton/jit/grid.h"

#include "bindings/native/cpython/errors.h"

namespace kernlaunch {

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
    rethrow_with_prefix(kernel + ": ");
  }
}

}  // namespace kernlaunch
