#include "bindings/native/torch/tensor_reader.h"

#include <algorithm>
#include <string_view>
#include <vector>

namespace kernlaunch {
namespace {

bool has_builtin(PyTypeObject* type, PyObject* name, PyTypeObject* descriptor_type) {
  const nb::object found = class_attr(type, name);
  return found && Py_IS_TYPE(found.ptr(), descriptor_type) &&
         PyObject_RichCompareBool(PyDescr_NAME(found.ptr()), name, Py_EQ) == 1;
}

// True for Tensor, Parameter, and any subclass that gives no code of its own a say in data_ptr()
// or dtype.
bool is_plain_tensor_class(PyTypeObject* type) {
  if (!has_builtin(type, names.data_ptr, &PyMethodDescr_Type) ||
      !has_builtin(type, names.dtype, &PyGetSetDescr_Type) ||
      type->tp_getattro != PyObject_GenericGetAttr) {
    return false;
  }
  const nb::object torch = lookup(PyImport_GetModuleDict(), names.torch);
  const nb::object tensor = torch ? nb::getattr(torch, "Tensor", nb::none()) : nb::none();
  if (!PyType_Check(tensor.ptr()) || !PyType_IsSubtype(type, as_type(tensor))) return false;
  const auto inherits = [&](const char* hook, nb::handle from) {
    const nb::str name(hook);
    return class_attr(type, name.ptr()).is(class_attr(as_type(from), name.ptr()));
  };
  return inherits("__torch_dispatch__", tensor) &&
         (inherits("__torch_function__", tensor) ||
          inherits("__torch_function__", torch.attr("nn").attr("Parameter")));
}

// The first word of a tensor's implementation at which `agrees` holds for every sample, or 0.
template <typename Agrees>
std::ptrdiff_t find_offset(const std::vector<nb::object>& samples, Agrees agrees) {
  constexpr std::ptrdiff_t kSmallestImplementation = 184;  // bytes, in every torch that we support
  for (std::ptrdiff_t offset = 8; offset < kSmallestImplementation; offset += 8) {
    if (std::ranges::all_of(samples, [&](nb::handle sample) { return agrees(sample, offset); })) {
      return offset;
    }
  }
  return 0;
}

}  // namespace

bool TensorReader::adopt_type(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  unsigned tag = load(type->tp_version_tag);
  if (!tag) tag = version_tag(type);
  if (unusable_ || !tag || rejected_[tag % kTags] == ~tag) return false;
  bool plain = is_plain_tensor_class(type);
  if (plain && !handle_offset_) unusable_ = !set_up(object);
  plain = plain && !unusable_ &&
          reinterpret_cast<char*>(_PyObject_GetDictPtr(object)) ==
              reinterpret_cast<char*>(object) + dict_offset_;
  (plain ? adopted_ : rejected_)[tag % kTags] = ~tag;
  return plain;
}

bool TensorReader::set_up(PyObject* tensor) {
  std::int32_t (*cuda_code)() = nullptr;
  PyObject** dict = _PyObject_GetDictPtr(tensor);
  if (!dict || !find_in_torch("aoti_torch_device_type_cuda", cuda_code) ||
      !find_in_torch("aoti_torch_get_device_type", get_device_type_) ||
      !find_in_torch("aoti_torch_get_device_index", get_device_index_) ||
      !find_in_torch("aoti_torch_get_dtype", get_dtype_) ||
      !find_in_torch("aoti_torch_get_data_ptr", get_data_ptr_) ||
      !find_in_torch("aoti_torch_get_storage_offset", get_storage_offset_)) {
    return false;
  }
  cuda_ = cuda_code();
  const char* bytes = reinterpret_cast<char*>(tensor);
  dict_offset_ = reinterpret_cast<char*>(dict) - bytes;

  // A handle is the address of a word that points to the tensor's implementation. Looking for that
  // word inside the object reads nothing outside it.
  const auto implementation = nb::cast<std::uintptr_t>(nb::handle(tensor).attr("_cdata"));
  constexpr std::ptrdiff_t kWord = sizeof implementation;
  for (auto at = std::ptrdiff_t{sizeof(PyObject)}; at + kWord <= Py_TYPE(tensor)->tp_basicsize;
       at += kWord) {
    if (std::memcmp(bytes + at, &implementation, kWord) == 0) {
      handle_offset_ = at;
      return locate_fields(tensor);
    }
  }
  return false;
}

TensorReader::Traits TensorReader::ask_traits(void* handle) const {
  std::int32_t dtype = 0;
  std::int32_t type = 0;
  std::int32_t index = 0;
  if (get_dtype_(handle, &dtype) || get_device_type_(handle, &type) ||
      get_device_index_(handle, &index)) {
    return {kDtypes, -1, -1};
  }
  return {static_cast<std::uint16_t>(dtype), static_cast<std::int8_t>(type),
          static_cast<std::int8_t>(index)};
}

// Accepts an offset only if it gives torch's answers for the user's tensor, and for two host
// tensors of other dtypes. False if a tensor's own attributes are not where has_attributes() looks.
bool TensorReader::locate_fields(PyObject* tensor) {
  const nb::module_ torch = nb::module_::import_("torch");
  std::vector<nb::object> samples{nb::borrow(tensor)};
  try {
    for (const char* dtype : {"int16", "complex64"}) {
      const nb::object buffer = own(PyByteArray_FromStringAndSize("12345678", 8));
      samples.push_back(torch.attr("frombuffer")(buffer, nb::arg("dtype") = torch.attr(dtype)));
      if (!samples.back().type().is(torch.attr("Tensor"))) return true;
    }
    traits_offset_ = find_offset(samples, [&](nb::handle sample, std::ptrdiff_t offset) {
      return field_at<Traits>(handle_of(sample), offset) == ask_traits(handle_of(sample));
    });
    locate_keys(torch, samples);
  } catch (const nb::python_error& error) {
    // A torch mode has refused, or torch has renamed something. The stable functions will do.
    if (!error.matches(PyExc_Exception)) throw;
  }
  if (samples.size() == 1) return true;
  // Not `data_ptr` itself: all tensors share their attributes' names, and CPython would then look
  // that one up slowly.
  nb::setattr(samples.back(), names._kernlaunch, nb::none());
  return has_attributes(samples.back().ptr());
}

void TensorReader::locate_keys(nb::handle torch, const std::vector<nb::object>& samples) {
  const nb::object extension = torch.attr("_C");
  const auto bits = [](const nb::object& keys) {
    return nb::cast<std::uint64_t>(keys.attr("raw_repr")());
  };
  std::uint64_t dense = 0;
  for (const char* key : {"CUDA", "AutogradCUDA", "AutocastCUDA", "ADInplaceOrView"}) {
    dense |= bits(extension.attr("DispatchKeySet")(extension.attr("DispatchKey").attr(key)));
  }
  keys_offset_ = find_offset(samples, [&](nb::handle sample, std::ptrdiff_t offset) {
    return field_at<std::uint64_t>(handle_of(sample), offset) ==
           bits(extension.attr("_dispatch_keys")(sample));
  });
  if (keys_offset_) unusual_keys_ = ~dense;
}

bool TensorReader::check_against_python(PyObject* object, const CudaTensor& tensor) {
  const nb::handle sample(object);
  nb::str dtype(get_attr(sample, names.dtype));
  const std::string_view text = dtype.c_str();
  std::int32_t (*code)() = nullptr;  // torch has one of these for each common dtype
  find_in_torch(("aoti_torch_dtype_" + std::string(text.substr(text.find('.') + 1))).c_str(), code);
  if ((code && code() != tensor.dtype) ||
      !sample.attr("data_ptr")().equal(nb::int_(tensor.address)) ||
      !sample.attr("get_device")().equal(nb::int_(tensor.device))) {
    adopted_ = {};
    unusable_ = true;
    return false;
  }
  item_sizes_[tensor.dtype] =
      nb::cast<std::uint8_t>(get_attr(sample, names.dtype).attr("itemsize"));
  dtype_names_[tensor.dtype] = dtype.release().ptr();
  return true;
}

bool TensorReader::shadows_data_ptr(PyObject* object) {
  return PyDict_Contains(own(PyObject_GenericGetDict(object, nullptr)).ptr(), names.data_ptr) != 0;
}

void bind_tensor_reader(nb::module_& module) {
  module.def(
      "reads_natively",
      [](nb::handle object) {
        CudaTensor tensor;
        return tensor_reader().read(object.ptr(), tensor);
      },
      nb::arg().none());
}

}  // namespace kernlaunch
