// Triton's PyCUtensorMap, and the utilities that make one.
#include <cstdlib>
#include <cstring>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/types.h"
#include "bindings/native/triton/launch/descriptor.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

// Inductor's launcher reads these objects, so the layout is Triton's.
struct TensorMapObject {
  PyObject_HEAD CUtensorMap map;
};

PyTypeObject* tensor_map_type = nullptr;

PyObject* allocate(PyTypeObject* type, Py_ssize_t) {
  void* memory = std::aligned_alloc(alignof(TensorMapObject), sizeof(TensorMapObject));
  if (!memory) return PyErr_NoMemory();
  std::memset(memory, 0, sizeof(TensorMapObject));
  return PyObject_Init(static_cast<PyObject*>(memory), type);
}

PyObject* map_address(PyObject* self, PyObject*) {
  return PyLong_FromVoidPtr(&reinterpret_cast<TensorMapObject*>(self)->map);
}

// The last three arguments make it an im2col map.
nb::object fill_map(std::uint64_t address, int swizzle, int element_bytes, int type,
                    nb::handle block, nb::handle shape, nb::handle strides, int padding,
                    const nb::args& window) {
  return with_error_prefix("the descriptor", [&] {
    const bool im2col = window.size() == 3;
    if (!im2col && !window.empty()) refuse(PyExc_TypeError, "takes 8 values, or 11 for im2col");
    TensorMapFormat format{static_cast<CUtensorMapDataType>(type),
                           static_cast<CUtensorMapSwizzle>(swizzle), element_bytes};
    const GlobalTensor tensor = read_global_tensor(address, shape, strides, padding == 1);
    read_extents(block, im2col ? 2 : tensor.rank, format.box, "block shape");
    attach_context();
    nb::object result = own(allocate(tensor_map_type, 0));
    CUtensorMap& map = reinterpret_cast<TensorMapObject*>(result.ptr())->map;
    if (im2col) {
      encode_im2col(map, format, tensor, read_window(tensor.rank, window[0], window[1], window[2]));
    } else {
      encode_tiled_for_triton(map, format, tensor);
    }
    return result;
  });
}

}  // namespace

void bind_tensor_maps(nb::module_& module) {
  static PyMethodDef methods[] = {{"tma_desc_cpu_ptr", map_address, METH_NOARGS, nullptr}, {}};
  const nb::handle type =
      make_type(kPyCUtensorMap, sizeof(TensorMapObject), 0,
                {{Py_tp_alloc, allocate}, {Py_tp_free, std::free}, {Py_tp_methods, methods}});
  tensor_map_type = as_type(type);
  module.attr("PyCUtensorMap") = type;
  module.def("fill_tiled", fill_map);
  module.def("fill_im2col", fill_map);
}

}  // namespace kernlaunch
