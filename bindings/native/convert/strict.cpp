#include "bindings/native/convert/strict.h"

#include <cmath>
#include <cstring>

#include "bindings/native/convert/tensor_maps.h"
#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/host_buffer.h"

namespace kernlaunch {
namespace {

// What the buffer protocol says of a value.
struct HostValue {
  enum class Form { None, Scalar, Record, Array };

  Form form = Form::None;
  std::string format{};  // with no mark for little-endian. Empty for a type that extends NumPy.
  std::size_t size = 0;
  bool is_read_only = false;
};

// ml_dtypes' scalars and arrays, such as bfloat16, give their bytes only when no format is asked.
HostValue classify_without_format(PyObject* value) {
  constexpr int kUserDefined = 2;
  const nb::object dtype = find_attr(value, names.dtype);
  if (!dtype || !nb::getattr(dtype, "isbuiltin", nb::none()).equal(nb::int_(kUserDefined)) ||
      !nb::hasattr(value, "__array_struct__")) {
    return {};
  }
  return {nb::hasattr(value, "__len__") ? HostValue::Form::Array : HostValue::Form::Scalar, "",
          nb::cast<std::size_t>(nb::handle(value).attr("nbytes")), true};
}

HostValue classify(PyObject* value) {
  using Form = HostValue::Form;
  if (!PyObject_CheckBuffer(value)) return {};
  Py_buffer view;
  if (PyObject_GetBuffer(value, &view, PyBUF_RECORDS_RO) < 0) {
    PyErr_Clear();
    return classify_without_format(value);
  }
  std::string_view format = view.format ? view.format : "B";
  format.remove_prefix(std::min(format.size(), format.find_first_not_of("<=@")));
  // ctypes describes a union, or a packed structure, as one byte.
  const bool is_record = format.starts_with('T') || (format == "B" && view.len != 1);
  const Form single = is_record ? Form::Record : Form::Scalar;
  HostValue host{view.ndim ? Form::Array : single, std::string(format),
                 static_cast<std::size_t>(view.len), view.readonly != 0};
  PyBuffer_Release(&view);
  return host;
}

// A NumPy, ctypes or cuda.bindings scalar as a Python number, and anything else as it is.
nb::object plain_number(PyObject* value) {
  if (PyLong_Check(value) || PyFloat_Check(value)) return nb::borrow(value);
  if (is_dlpack_array(value) || nb::hasattr(value, names.__cuda_array_interface__)) {
    refuse(PyExc_TypeError, "takes a number, not an array");  // Reading one would wait for the GPU.
  }
  for (const char* name : {"CUdeviceptr", "CUdeviceptr_v2", "cuuint32_t", "cuuint64_t"}) {
    if (is_cuda_binding(value, name)) return own(PyNumber_Long(value));
  }
  const HostValue host = classify(value);
  if (host.form == HostValue::Form::None) return nb::borrow(value);
  const bool is_scalar = host.form == HostValue::Form::Scalar && host.size <= 8;
  if (is_scalar && host.format.empty()) return nb::handle(value).attr("item")();
  char code = is_scalar && host.format.size() == 1 ? host.format[0] : '\0';
  if (is_scalar && host.format.starts_with('&')) code = 'P';  // ctypes.POINTER(T)
  if (!code || !std::strchr("efdbhilqnBHILQNP?c", code)) {
    refuse(PyExc_TypeError, "takes a number, not ", describe(value));
  }
  const HostBuffer scalar(value);
  const char* bytes = scalar.bytes().data();
  if (code == 'e') return nb::float_(PyFloat_Unpack2(bytes, 1));
  if (code == 'f') return nb::float_(PyFloat_Unpack4(bytes, 1));
  if (code == 'd') return nb::float_(PyFloat_Unpack8(bytes, 1));
  Word bits = 0;
  std::memcpy(&bits, bytes, host.size);
  if (!std::strchr("bhilqn", code)) return nb::int_(bits);
  const std::size_t unused = 64 - 8 * host.size;
  return nb::int_(static_cast<std::int64_t>(bits << unused) >> unused);
}

void pack_bytes(const Param& param, PyObject* value, Word* out) {
  if (param.size == sizeof(CUtensorMap) && is_tensor_map(value)) {
    std::memcpy(out, static_cast<const void*>(&read_tensor_map(value)), param.size);
    return;
  }
  if (param.size == sizeof(CUtensorMap) && is_cuda_binding(value, "CUtensorMap")) {
    const auto address = nb::cast<std::uintptr_t>(nb::handle(value).attr("getPtr")());
    std::memcpy(out, reinterpret_cast<const void*>(address), param.size);
    return;
  }
  const HostValue host = classify(value);
  if (host.form == HostValue::Form::None) {
    if (param.kind != Kind::Unknown) {
      refuse(PyExc_TypeError, "is ", name_of(param.kind), " of ", param.size,
             " bytes, and takes bytes, a ctypes structure or a NumPy record, not ",
             describe(value));
    }
    refuse(PyExc_TypeError, "has ", param.size,
           " bytes of a type that the image does not give, so ", describe(value),
           " could mean several things. Pass a sized value, such as numpy.int32(x), "
           "numpy.float32(x) or bytes, or state the types with signature=");
  }
  // A record's format has its fields' names in it, each between colons.
  bool in_name = false;
  for (const char c : host.format) {
    in_name = in_name != (c == ':');
    if (!in_name && (c == '>' || c == '!' || c == 'O')) {
      refuse(PyExc_TypeError, "was given ", c == 'O' ? "Python objects" : "big-endian values",
             ", which a kernel cannot read");
    }
  }
  if (host.size != param.size) {
    refuse(PyExc_ValueError, "has ", param.size, " bytes, and was given ", describe(value), " of ",
           host.size);
  }
  if (may_point(param) && host.form == HostValue::Form::Array && !PyBytes_Check(value)) {
    refuse(PyExc_ValueError, "may be a pointer, and ", describe(value),
           " is in pageable host memory. Copy it to a kernlaunch.Buffer, or pass bytes(x) for a "
           "struct");
  }
  std::memcpy(out, HostBuffer(value).bytes().data(), param.size);
}

// Where the sign is not known, any int that fits the width one way or the other.
void pack_integer(const Param& param, PyObject* value, Word* out) {
  const bool typed = param.kind < Kind::Integer;
  const auto type = [&] {
    return typed ? std::string(name_of(param.kind))
                 : concat("an integer of ", param.size, " bytes");
  };
  nb::object number = plain_number(value);
  if (!PyIndex_Check(number.ptr())) {
    // Numba declares a half as .u16.
    if (!typed && param.size == 2 && classify(value).size == 2)
      return pack_bytes(param, value, out);
    refuse(PyExc_TypeError, "is ", type(), ", and takes an int, not ", describe(value));
  }
  number = own(PyNumber_Index(number.ptr()));

  const bool negative = number < nb::int_(0);
  const bool as_signed = typed ? is_signed(param.kind) : negative;
  // The bits above the value, and above the sign bit where there is one, must all be the sign's.
  const unsigned value_bits = param.kind == Kind::Bool ? 1 : 8 * param.size - as_signed;
  if (!(number >> nb::int_(value_bits)).equal(nb::int_(negative && as_signed ? -1 : 0))) {
    refuse(PyExc_OverflowError, "is ", type(), ", which cannot hold ", describe(number.ptr()));
  }
  for (std::size_t word = 0; word * sizeof(Word) < param.size; ++word) {
    if (word > 0) number = number >> nb::int_(64);
    out[word] = PyLong_AsUnsignedLongLongMask(number.ptr());
  }
}

Word pack_float(Kind kind, PyObject* value) {
  const nb::object number = plain_number(value);
  if (kind == Kind::Float16 || kind == Kind::Float64) return convert_float(kind, number.ptr());
  return round_float(kind, std::bit_cast<double>(convert_float(Kind::Float64, number.ptr())));
}

bool is_device_pointer(PyObject* value) {
  return is_cuda_binding(value, "CUdeviceptr") || is_cuda_binding(value, "CUdeviceptr_v2");
}

// Rounds to odd first, which avoids rounding twice.
Word nearest_bfloat16(double value) {
  const auto single = static_cast<float>(value);
  auto bits = std::bit_cast<std::uint32_t>(single);
  if (std::isnan(value)) return bits >> 16 | 0x40;
  if (single != value) bits = (bits - (std::abs(single) > std::abs(value))) | 1;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

}  // namespace

Word round_float(Kind kind, double value) {
  const bool is_bfloat = kind == Kind::BFloat16;
  const Word bits = is_bfloat ? nearest_bfloat16(value) : float32_bits(value);
  if (((is_bfloat ? bits << 16 : bits) & 0x7fffffff) == 0x7f800000 && std::isfinite(value)) {
    refuse(PyExc_OverflowError, "is ", name_of(kind), ", which cannot hold ", value);
  }
  return bits;
}

bool is_dlpack_array(PyObject* value) {
  if (!class_attr(Py_TYPE(value), names.__dlpack__)) return false;
  const HostValue host = classify(value);
  const bool is_single =
      host.form == HostValue::Form::Scalar || host.form == HostValue::Form::Record;
  return !(is_single && host.is_read_only);
}

bool is_cuda_binding(PyObject* value, std::string_view name) {
  const std::string_view type = Py_TYPE(value)->tp_name;
  return type.starts_with("cuda.") && type.substr(type.rfind('.') + 1) == name;
}

void pack_value(const Param& param, PyObject* value, Word* out) {
  const Kind kind = param.kind;
  if (is_integer(kind)) return pack_integer(param, value, out);
  if (is_float(kind)) {
    *out = pack_float(kind, value);
    return;
  }
  // Zero has the same bits in every type.
  const bool is_zero = kind == Kind::Unknown && PyLong_Check(value) && !is_true(value);
  if ((value == Py_None && may_point(param)) ||
      (is_zero && param.size <= 16 && std::has_single_bit(param.size))) {
    std::memset(out, 0, param.size);
    return;
  }
  if (may_point(param) && is_device_pointer(value)) return pack_integer(param, value, out);
  if (kind != Kind::Pointer && kind != Kind::IntegerOrPointer) return pack_bytes(param, value, out);

  const HostValue::Form form = classify(value).form;
  const bool is_scalar = form == HostValue::Form::Scalar;
  if (kind == Kind::Pointer &&
      (PyBool_Check(value) || PyFloat_Check(value) ||
       !(is_scalar || (form == HostValue::Form::None && PyIndex_Check(value))))) {
    refuse(PyExc_TypeError, "is a pointer, and takes a GPU array, an address or None, not ",
           describe(value));
  }
  if (is_scalar || form == HostValue::Form::None) return pack_integer(param, value, out);
  pack_bytes(param, value, out);
}

std::optional<CUstream> read_stream(nb::handle stream) {
  if (stream.is_none()) return std::nullopt;
  nb::object handle = nb::borrow(stream);
  if (nb::object protocol = find_attr(stream, names.__cuda_stream__)) {
    if (PyCallable_Check(protocol.ptr())) protocol = protocol();
    if (!nb::object(protocol[0]).equal(nb::int_(0))) {
      refuse(PyExc_TypeError, "the stream has a version of __cuda_stream__ other than 0");
    }
    handle = protocol[1];
  } else if (!PyLong_Check(stream.ptr())) {
    handle = find_attr(stream, names.cuda_stream);
    // Memory objects have a `ptr` too.
    if (!handle && nb::hasattr(stream, "synchronize")) handle = find_attr(stream, names.ptr);
  }
  // As ctypes.c_void_p, and NumPy's integers, hold a handle.
  if (!handle && PyIndex_Check(stream.ptr()) && !PySequence_Check(stream.ptr())) {
    handle = own(PyNumber_Index(stream.ptr()));
  } else if (!handle && std::string_view(Py_TYPE(stream.ptr())->tp_name) == "c_void_p") {
    handle = is_true(stream) ? get_attr(stream, names.value) : nb::int_(0);
  }
  if (!handle || !PyLong_Check(handle.ptr()) || PyBool_Check(handle.ptr())) {
    refuse(PyExc_TypeError,
           "a stream is a handle, a torch or CuPy stream, or has __cuda_stream__, not ",
           describe(stream.ptr()));
  }
  return reinterpret_cast<CUstream>(
      with_error_prefix("the stream", [&] { return convert_pointer(handle.ptr(), kNoDevice); }));
}

}  // namespace kernlaunch
