#include "bindings/native/standalone/arguments.h"

#include <dlpack/dlpack.h>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/standalone/buffer.h"

namespace kernlaunch {
namespace {

constexpr const char* kRemedy = "the GPU. Copy it to a kernlaunch.Buffer";

void check_element(const Param& param, Element given, std::string_view name) {
  if (param.element.accepts(given)) return;
  refuse(PyExc_TypeError, "points to ", param.element.name(), ", and was given an array of ", name,
         ". Convert the array, or state the parameter as *void with signature=");
}

// A bare allocation, such as cuda.core's or RMM's, exports bytes and has no dtype.
void check_exported(const Param& param, PyObject* array, Element given, std::string_view name) {
  if (param.element.accepts(given)) return;
  const bool is_bytes = given.name() == "uint8" || given.name() == "int8";
  if (!is_bytes || nb::hasattr(array, names.dtype)) check_element(param, given, name);
}

bool is_tensor_map_of_ours(PyObject* value) {
  return tensor_map_class && PyObject_TypeCheck(value, as_type(tensor_map_class));
}

// torch's own exports refuse tensors that need gradients, so its tensors use neither protocol.
bool is_torch_tensor(PyObject* value) {
  return class_attr(Py_TYPE(value), names.__torch_function__) &&
         class_attr(Py_TYPE(value), names.data_ptr) && nb::hasattr(value, "is_conj");
}

}  // namespace

bool is_array(PyObject* value) {
  return is_tensor_map_of_ours(value) || is_dlpack_array(value) ||
         nb::hasattr(value, names.__cuda_array_interface__) || nb::hasattr(value, names.data_ptr);
}

void ArgumentReader::read_rare(const Param& param, PyObject* value, Word* out) {
  if (may_point(param)) {
    if (const std::optional<Word> address = read_array(param, value)) {
      *out = *address;
      return;
    }
  }
  pack_value(param, value, out);
  if (is_tensor_map_of_ours(value)) read_array({}, get_attr(value, names.base).ptr());
}

std::optional<Word> ArgumentReader::read_array(const Param& param, PyObject* value) {
  if (value == Py_None || PyLong_Check(value)) return std::nullopt;
  if (nb::isinstance<BufferMemory>(value)) {
    const auto& buffer = nb::cast<const BufferMemory&>(nb::handle(value));
    check_element(param, buffer.element, buffer.element.name());
    const DeviceMemory& memory = *buffer.memory;
    memory.use(capture_, where_.device);
    return memory.device() == where_.device
               ? memory.address()
               : reachable_address(memory.address(), where_.device, kRemedy);
  }
  if (is_torch_tensor(value)) return read_torch(param, value);
  Word address = 0;
  if (is_dlpack_array(value)) {
    address = read_dlpack(param, value);
  } else if (const nb::object interface = find_attr(value, names.__cuda_array_interface__)) {
    address = read_array_interface(param, value, interface);
  } else if (find_attr(value, names.data_ptr)) {
    address = call_data_ptr(value);
  } else {
    return std::nullopt;
  }
  borrowed_.push_back(nb::borrow(value));
  return reachable_address(address, where_.device, kRemedy);
}

Word ArgumentReader::read_torch(const Param& param, PyObject* value) {
  const nb::handle tensor(value);
  const Word own_address = call_data_ptr(value);
  if (is_true(tensor.attr("is_meta"))) {
    refuse(PyExc_ValueError, "is a meta tensor, which has no memory");
  }
  if (!own_address && is_true(tensor.attr("numel")())) {
    refuse(PyExc_ValueError, "is a tensor with elements and no memory, as a fake one is, or one ",
           "whose storage was freed");
  }
  if (is_true(tensor.attr("is_neg")())) {
    refuse(PyExc_ValueError, "is a negative view, whose memory is not negated: use resolve_neg()");
  }
  if (is_true(tensor.attr("is_conj")())) {
    refuse(PyExc_ValueError,
           "is a conjugate view, whose memory is not conjugated: use resolve_conj()");
  }
  const std::string dtype = text_of(get_attr(tensor, names.dtype));
  const std::string_view name = std::string_view(dtype).substr(dtype.find('.') + 1);
  const Element element = Element::named(name);
  check_element(param, element, name);
  // Where the tensor reader cannot tell negative and conjugate views, every tensor has to come
  // here.
  if (CudaTensor native; tensor_reader().read(value, native) && tensor_reader().checks_keys()) {
    gil_or_thread_local<TorchElements>()[native.dtype] = element;
  }
  if (!own_address) return 0;

  const Word address = reachable_address(own_address, where_.device, kRemedy);
  const int device = nb::cast<int>(tensor.attr("get_device")());  // negative for pinned memory
  if (device != where_.device || !where_.is_torch_current) {
    borrow_from_torch(value, device < 0 ? where_.device : device);
  }
  return address;
}

void ArgumentReader::borrow_from_torch(PyObject* tensor, int device) {
  // The storage, since the tensor may be given another while the launch is queued.
  borrowed_.push_back(nb::borrow(tensor));
  borrowed_.push_back(nb::handle(tensor).attr("untyped_storage")());
  if (std::exchange(ordered_after_, device) == device) return;
  if (const std::optional<CUstream> producer = torch_stream(device)) {
    const WithoutGil unlocked;
    order_after(where_.stream, *producer,
                device == where_.device ? nullptr : primary_context(device));
  }
}

// The producer makes our stream wait for its own.
Word ArgumentReader::read_dlpack(const Param& param, PyObject* value) {
  const nb::object place = own(PyObject_CallMethodNoArgs(value, names.__dlpack_device__));
  const auto type = static_cast<int>(read_int32(nb::object(place[0]).ptr()));
  const auto handle =
      reinterpret_cast<std::uintptr_t>(where_.stream ? where_.stream : CU_STREAM_LEGACY);
  // -1 asks for no wait. One for work outside a capture would ruin the capture.
  const nb::int_ consumer = capture_.graph ? nb::int_(-1) : nb::int_(handle);
  const nb::object stream =
      type == kDLCUDA || type == kDLCUDAManaged ? nb::object(consumer) : nb::none();
  const nb::object export_it = get_attr(value, names.__dlpack__);
  nb::object capsule;
  try {
    // A copy would swallow the kernel's writes.
    capsule = export_it(
        nb::arg("stream") = stream, nb::arg("copy") = false,
        nb::arg("max_version") = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = export_it(nb::arg("stream") = stream);  // The protocol before 1.0.
  }

  // The capsule stays unconsumed, so its own destructor releases the export.
  PyObject* held = exports_.emplace_back(std::move(capsule)).ptr();
  const DLTensor* tensor = nullptr;
  if (PyCapsule_IsValid(held, "dltensor")) {
    tensor = &static_cast<DLManagedTensor*>(PyCapsule_GetPointer(held, "dltensor"))->dl_tensor;
  } else if (PyCapsule_IsValid(held, "dltensor_versioned")) {
    const auto* managed =
        static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(held, "dltensor_versioned"));
    if (managed->version.major == DLPACK_MAJOR_VERSION &&
        !(managed->flags & DLPACK_FLAG_BITMASK_IS_COPIED)) {
      tensor = &managed->dl_tensor;
    }
  }
  if (!tensor)
    refuse(PyExc_TypeError, "has a __dlpack__() that did not export its own memory as DLPack 1");
  const Element element = Element::of_dlpack(tensor->dtype.code, tensor->dtype.bits);
  check_exported(param, value, element, element.name());
  return reinterpret_cast<Word>(tensor->data) + tensor->byte_offset;
}

Word ArgumentReader::read_array_interface(const Param& param, PyObject* value,
                                          nb::handle interface) const {
  if (param.element.is_known()) {
    const std::string typestr = text_of(interface["typestr"]);
    check_exported(param, value, Element::of_typestr(typestr), typestr);
  }
  const Word address = convert_pointer(nb::object(interface[names.data][0]).ptr(), where_.device);
  const nb::object stream = get_attr(interface, names.get)(nb::handle(names.stream));
  if (const std::optional<CUstream> producer = read_stream(stream)) {
    with_error_prefix("has a stream that failed while", [&] {
      const WithoutGil unlocked;
      order_after(where_.stream, *producer);
    });
  }
  return address;
}

}  // namespace kernlaunch
