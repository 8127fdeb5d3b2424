#include "bindings/native/convert/tensor_maps.h"

#include "bindings/native/convert/values.h"
#include "bindings/native/cpython/errors.h"

namespace kernlaunch {
namespace {

bool read_small_ints(PyObject* sequence, unsigned count, Extents& extents) {
  if (!PyTuple_Check(sequence) && !PyList_Check(sequence)) return false;
  const auto held = snapshot_items(sequence);
  const Objects items = items_of(held.ptr());
  if (items.size() != count) return false;
  for (unsigned i = 0; i < count; ++i) {
    if (!read_small_int(items[i], extents[i])) return false;
  }
  return true;
}

}  // namespace

void read_extents(nb::handle sequence, unsigned count, Extents& extents, const char* what) {
  if (count > extents.size()) {
    refuse(PyExc_RuntimeError, "has ", count, " dimensions, and a tensor map allows 5");
  }
  if (read_small_ints(sequence.ptr(), count, extents)) return;
  const nb::object items = own(PySequence_Tuple(sequence.ptr()));
  if (nb::len(items) != count) {
    refuse(PyExc_RuntimeError, "has ", nb::len(items), " values in its ", what, ", and needs ",
           count);
  }
  for (unsigned i = 0; i < count; ++i) {
    PyObject* item = PyTuple_GET_ITEM(items.ptr(), i);
    extents[i] = static_cast<std::int64_t>(with_error_prefix(
        concat("has a value in its ", what, " that").c_str(), [&] { return read_int64(item); }));
  }
}

GlobalTensor read_global_tensor(std::uint64_t address, nb::handle shape, nb::handle strides,
                                bool nan_fill) {
  GlobalTensor tensor{address, static_cast<unsigned>(nb::len(shape)), {}, {}, nan_fill};
  if (tensor.rank == 0) refuse(PyExc_RuntimeError, "has an empty shape");
  read_extents(shape, tensor.rank, tensor.shape, "shape");
  read_extents(strides, tensor.rank, tensor.strides, "strides");
  return tensor;
}

bool is_tensor_map(PyObject* object) {
  return std::strcmp(Py_TYPE(object)->tp_name, kPyCUtensorMap) == 0;
}

const CUtensorMap& read_tensor_map(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  if (!is_tensor_map(object)) {
    refuse(PyExc_TypeError, "is a tensor map, and takes a PyCUtensorMap, not ", describe(object));
  }
  // The map ends the object, whichever CUDA header set its alignment.
  return *reinterpret_cast<CUtensorMap*>(reinterpret_cast<char*>(object) + type->tp_basicsize -
                                         sizeof(CUtensorMap));
}

}  // namespace kernlaunch
