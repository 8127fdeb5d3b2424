#include "bindings/native/standalone/arguments.h"

#include <dlpack/dlpack.h>

#include <cmath>
#include <cstring>

#include "bindings/native/errors.h"
#include "bindings/native/standalone/bindings.h"
#include "bindings/native/standalone/host_buffer.h"
#include "bindings/native/triton/tensor_map_object.h"
#include "launcher/memory.h"

namespace kernlaunch {
namespace {

constexpr const char* kRemedy = "the GPU. Copy it to a kernlaunch.Buffer";

// An int, or a NumPy or ctypes number. Strings of bytes, arrays and structures are not.
bool plain_scalar(PyObject* value) {
  if (!PyObject_CheckBuffer(value)) return PyIndex_Check(value);
  const HostBuffer buffer(value, PyBUF_RECORDS_RO);
  return buffer->ndim == 0 && !std::strchr(buffer->format, 'T');
}

// From NumPy 2.6, scalars have __dlpack__ too. They are read-only host buffers with no dimension.
bool is_dlpack_array(PyObject* value) {
  if (!class_attr(Py_TYPE(value), names.__dlpack__)) return false;
  if (!PyObject_CheckBuffer(value)) return true;
  Py_buffer view;
  if (PyObject_GetBuffer(value, &view, PyBUF_RECORDS_RO) < 0) {
    PyErr_Clear();
    return true;
  }
  const bool is_scalar = view.ndim == 0 && view.readonly;
  PyBuffer_Release(&view);
  return !is_scalar;
}

// A NumPy or ctypes scalar as a Python number, and anything else as it is.
nb::object plain_number(PyObject* value) {
  if (PyLong_Check(value) || PyFloat_Check(value)) return nb::borrow(value);
  if (is_dlpack_array(value) || nb::hasattr(value, names.__cuda_array_interface__)) {
    refuse(PyExc_TypeError, "takes a number, not an array");  // Reading one would wait for the GPU.
  }
  if (!PyObject_CheckBuffer(value)) return nb::borrow(value);
  const HostBuffer scalar(value, PyBUF_RECORDS_RO);
  std::string_view format = scalar->format;
  if (format.starts_with('<') || format.starts_with('=') || format.starts_with('@'))
    format.remove_prefix(1);
  const char* bytes = scalar.bytes().data();
  const char code = scalar->ndim == 0 && format.size() == 1 && scalar->len <= 8 ? format[0] : '\0';
  if (code == 'e') return nb::float_(PyFloat_Unpack2(bytes, 1));
  if (code == 'f') return nb::float_(PyFloat_Unpack4(bytes, 1));
  if (code == 'd') return nb::float_(PyFloat_Unpack8(bytes, 1));
  const bool has_sign = code && std::strchr("bhilqn", code);
  if (!has_sign && !(code && std::strchr("BHILQNP?c", code))) {
    refuse(PyExc_TypeError, "takes a number, not ", describe(value));
  }
  return own(_PyLong_FromByteArray(reinterpret_cast<const unsigned char*>(bytes), scalar->len, 1,
                                   has_sign));
}

// Where the sign is not known, any int that fits the width one way or the other.
void read_integer(const Param& param, PyObject* value, Word* out) {
  const bool typed = param.kind < Kind::Integer;
  const auto type = [&] {
    return typed ? std::string(name_of(param.kind))
                 : concat("an integer of ", param.size, " bytes");
  };
  nb::object number = plain_number(value);
  if (!PyIndex_Check(number.ptr()))
    refuse(PyExc_TypeError, "is ", type(), ", and takes an int, not ", describe(value));
  number = own(PyNumber_Index(number.ptr()));

  const bool negative = number < nb::int_(0);
  const bool as_signed = typed ? is_signed(param.kind) : negative;
  auto* bytes = reinterpret_cast<unsigned char*>(out);
  auto* digits = reinterpret_cast<PyLongObject*>(number.ptr());
#if PY_VERSION_HEX >= 0x030D0000
  const int status = _PyLong_AsByteArray(digits, bytes, param.size, 1, as_signed, 1);
#else
  const int status = _PyLong_AsByteArray(digits, bytes, param.size, 1, as_signed);
#endif
  if (status < 0 || (param.kind == Kind::Bool && bytes[0] > 1)) {
    PyErr_Clear();
    refuse(PyExc_OverflowError, "is ", type(), ", which cannot hold ", describe(number.ptr()));
  }
}

// Rounding to float first could round twice. Keeping a record of inexactness in the last bit
// cannot.
Word nearest_bfloat16(double value) {
  const auto single = static_cast<float>(value);
  auto bits = std::bit_cast<std::uint32_t>(single);
  if (std::isnan(value)) return bits >> 16 | 0x40;
  if (single != value) bits = (bits - (std::abs(single) > std::abs(value))) | 1;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

}  // namespace

bool ArgumentReader::read_large_address(PyObject* value, Word& address) {
  const auto* number = reinterpret_cast<PyLongObject*>(value);
#if PY_VERSION_HEX >= 0x030C0000
  if (number->long_value.lv_tag != 2 << _PyLong_NON_SIZE_BITS) return false;
  const digit* digits = number->long_value.ob_digit;
#else
  if (Py_SIZE(value) != 2) return false;
  const digit* digits = number->ob_digit;
#endif
  address = digits[0] | Word{digits[1]} << PyLong_SHIFT;
  return true;
}

Word ArgumentReader::round_float(Kind kind, double value) {
  const bool is_bfloat = kind == Kind::BFloat16;
  const Word bits = is_bfloat ? nearest_bfloat16(value) : float32_bits(value);
  if (((is_bfloat ? bits << 16 : bits) & 0x7fffffff) == 0x7f800000 && std::isfinite(value)) {
    refuse(PyExc_OverflowError, "is ", name_of(kind), ", which cannot hold ", value);
  }
  return bits;
}

void ArgumentReader::read_rare(const Param& param, PyObject* value, Word* out) {
  const Kind kind = param.kind;
  if (is_integer(kind)) return read_integer(param, value, out);
  if (is_float(kind)) {
    const nb::object number = plain_number(value);
    const bool ours = kind == Kind::Float32 || kind == Kind::BFloat16;
    *out = convert_float(ours ? Kind::Float64 : kind, number.ptr());
    if (ours) *out = round_float(kind, std::bit_cast<double>(*out));
    return;
  }
  if (may_point(param)) {
    if (const std::optional<Word> address = value == Py_None ? 0 : read_array(value)) {
      *out = *address;
      return;
    }
  }
  if (kind == Kind::Pointer &&
      (PyBool_Check(value) || PyFloat_Check(value) || !plain_scalar(value))) {
    refuse(PyExc_TypeError, "is a pointer, and takes a GPU array, an address or None, not ",
           describe(value));
  }
  if (kind == Kind::Pointer || kind == Kind::IntegerOrPointer) {
    const bool sized = PyObject_CheckBuffer(value) && !plain_scalar(value);
    return sized ? read_bytes(param, value, out) : read_integer(param, value, out);
  }
  if (kind == Kind::Unknown && PyLong_Check(value) && param.size <= 16 &&
      std::has_single_bit(param.size)) {
    return read_integer(param, value, out);
  }
  read_bytes(param, value, out);
}

void ArgumentReader::read_bytes(const Param& param, PyObject* value, Word* out) {
  if (param.size == sizeof(CUtensorMap) && is_tensor_map(value)) {
    std::memcpy(out, static_cast<const void*>(&read_tensor_map(value)), param.size);
    return;
  }
  if (!PyObject_CheckBuffer(value)) {
    if (param.kind != Kind::Unknown) {
      refuse(PyExc_TypeError, "is ", name_of(param.kind), " of ", param.size,
             " bytes, and takes bytes, a ctypes structure or a NumPy record, not ",
             describe(value));
    }
    refuse(PyExc_TypeError, "has ", param.size,
           " bytes of a type that the image does not give, so ", describe(value),
           " could mean several things. Pass a sized value, such as "
           "numpy.float32(x) or bytes, or state the types with signature=");
  }
  const HostBuffer buffer(value);
  if (buffer.bytes().size() != param.size) {
    refuse(PyExc_ValueError, "has ", param.size, " bytes, and was given ", describe(value), " of ",
           buffer.bytes().size());
  }
  if (tensor_map_class && Py_IS_TYPE(value, as_type(tensor_map_class))) {
    read_array(get_attr(value, names.base).ptr());
  }
  std::memcpy(out, buffer.bytes().data(), param.size);
}

std::optional<Word> ArgumentReader::read_array(PyObject* value) {
  if (PyLong_Check(value)) return std::nullopt;
  if (nb::isinstance<BufferMemory>(value)) {
    const BufferMemory& memory = nb::cast<const BufferMemory&>(nb::handle(value));
    memory.resource()->use(capture_);
    return memory.device() == queue_.device
               ? memory.address()
               : reachable_address(memory.address(), queue_.device, kRemedy);
  }
  // torch's own exports refuse tensors that need gradients, and it orders work by its current
  // stream.
  PyTypeObject* type = Py_TYPE(value);
  const bool is_torch = class_attr(type, names.__torch_function__).is_valid();
  Word address = 0;
  if (!is_torch && is_dlpack_array(value)) {
    address = read_dlpack(value);
  } else if (const nb::object interface =
                 is_torch ? nb::object() : find_attr(value, names.__cuda_array_interface__)) {
    address = read_array_interface(interface);
  } else if (find_attr(value, names.data_ptr)) {
    address = call_data_ptr(value);
  } else {
    return std::nullopt;
  }
  return reachable_address(address, queue_.device, kRemedy);
}

// The producer makes our stream wait for its own.
Word ArgumentReader::read_dlpack(PyObject* value) {
  const nb::object place = own(PyObject_CallMethodNoArgs(value, names.__dlpack_device__));
  const auto type = static_cast<int>(read_int32(nb::object(place[0]).ptr()));
  const auto handle =
      reinterpret_cast<std::uintptr_t>(queue_.stream ? queue_.stream : CU_STREAM_LEGACY);
  const nb::object stream =
      type == kDLCUDA || type == kDLCUDAManaged ? nb::cast(handle) : nb::none();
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
  PyObject* held = borrowed_.add(std::move(capsule));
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
  return reinterpret_cast<Word>(tensor->data) + tensor->byte_offset;
}

Word ArgumentReader::read_array_interface(nb::handle interface) const {
  const Word address = convert_pointer(nb::object(interface[names.data][0]).ptr(), queue_.device);
  const nb::object stream = get_attr(interface, names.get)(nb::handle(names.stream));
  if (const std::optional<CUstream> producer = read_stream(stream))
    order_after(queue_.stream, *producer);
  return address;
}

}  // namespace kernlaunch
