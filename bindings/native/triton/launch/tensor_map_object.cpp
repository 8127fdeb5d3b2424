// Triton's PyCUtensorMap, and the utilities that make one.
#include <cstdlib>
#include <cstring>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/types.h"
#include "bindings/native/module.h"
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

template <typename Encode>
nb::object new_map(std::uint64_t address, int swizzle, int element_bytes, int type,
                   nb::handle block, nb::handle shape, nb::handle strides, int padding, bool im2col,
                   Encode encode) {
  return with_error_prefix("the descriptor", [&] {
    TensorMapFormat format{static_cast<CUtensorMapDataType>(type),
                           static_cast<CUtensorMapSwizzle>(swizzle), element_bytes};
    const GlobalTensor tensor = read_global_tensor(address, shape, strides, padding == 1);
    read_extents(block, im2col ? 2 : tensor.rank, format.box, "block shape");
    attach_context();
    nb::object result = own(allocate(tensor_map_type, 0));
    encode(reinterpret_cast<TensorMapObject*>(result.ptr())->map, format, tensor);
    return result;
  });
}

nb::object fill_tiled(std::uint64_t address, int swizzle, int element_bytes, int type,
                      nb::handle block, nb::handle shape, nb::handle strides, int padding) {
  return new_map(address, swizzle, element_bytes, type, block, shape, strides, padding, false,
                 encode_tiled_for_triton);
}

nb::object fill_im2col(std::uint64_t address, int swizzle, int element_bytes, int type,
                       nb::handle block, nb::handle shape, nb::handle strides, int padding,
                       nb::handle lower, nb::handle upper, nb::handle element_strides) {
  return new_map(address, swizzle, element_bytes, type, block, shape, strides, padding, true,
                 [&](CUtensorMap& map, const TensorMapFormat& format, const GlobalTensor& tensor) {
                   encode_im2col(map, format, tensor,
                                 read_window(tensor.rank, lower, upper, element_strides));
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
  module.def("fill_tiled", fill_tiled);
  module.def("fill_im2col", fill_im2col);
}

}  // namespace kernlaunch
