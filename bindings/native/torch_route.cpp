#include "bindings/native/torch_route.h"

#include <dlfcn.h>

#include <cstring>
#include <string_view>

namespace kernlaunch {
namespace {

template <typename Function>
bool find(const char* name, Function& function) {
  void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  function = library ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
  return function != nullptr;
}

bool is_torch_class(PyTypeObject* type, const char* module_name) {
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
  return module &&
         nb::getattr(module, type->tp_name, nb::none()).is(reinterpret_cast<PyObject*>(type));
}

bool has_builtin(PyTypeObject* type, PyObject* name, PyTypeObject* descriptor_type) {
  PyObject* found = _PyType_Lookup(type, name);
  return found && Py_IS_TYPE(found, descriptor_type) &&
         PyObject_RichCompareBool(PyDescr_NAME(found), name, Py_EQ) == 1;
}

}  // namespace

bool TorchPlace::find_functions() {
  // c10::cuda::GetDevice. The stable ABI's version may answer for another kind of accelerator.
  return find("_ZN3c104cuda9GetDeviceEPa", get_device) &&
         find("aoti_torch_get_current_cuda_stream", get_stream);
}

bool TorchRoute::adopt_type(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  const std::string_view name = type->tp_name;
  const bool parameter = name == "Parameter";
  if (unusable_ || (name != "Tensor" && !parameter) ||
      !is_torch_class(type, parameter ? "torch.nn" : "torch") ||
      type->tp_getattro != PyObject_GenericGetAttr ||
      !has_builtin(type, names.data_ptr, &PyMethodDescr_Type) ||
      !has_builtin(type, names.dtype, &PyGetSetDescr_Type)) {
    return false;
  }
  if (!handle_offset_ && !set_up(object)) {
    unusable_ = true;
    return false;
  }
  const unsigned tag = version_tag(type);
  if (tag) tags_[parameter] = tag;
  return tag != 0;
}

bool TorchRoute::set_up(PyObject* tensor) {
  std::int32_t (*cuda_code)() = nullptr;
  PyObject** dict = _PyObject_GetDictPtr(tensor);
  if (!dict || !find("aoti_torch_device_type_cuda", cuda_code) ||
      !find("aoti_torch_get_device_type", get_device_type_) ||
      !find("aoti_torch_get_device_index", get_device_index_) ||
      !find("aoti_torch_get_dtype", get_dtype_) ||
      !find("aoti_torch_get_data_ptr", get_data_ptr_) ||
      !find("aoti_torch_get_storage_offset", get_storage_offset_)) {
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
      return true;
    }
  }
  return false;
}

bool TorchRoute::check_against_python(PyObject* object, const CudaTensor& tensor) {
  const nb::handle sample(object);
  nb::str dtype(get_attr(sample, names.dtype));
  const std::string_view text = dtype.c_str();
  std::int32_t (*code)() = nullptr;  // torch has one of these for each common dtype
  find(("aoti_torch_dtype_" + std::string(text.substr(text.find('.') + 1))).c_str(), code);
  if ((code && code() != tensor.dtype) ||
      !sample.attr("data_ptr")().equal(nb::int_(tensor.address)) ||
      !sample.attr("get_device")().equal(nb::int_(tensor.device))) {
    tags_ = {kNoTag, kNoTag};
    unusable_ = true;
    return false;
  }
  dtype_names_[tensor.dtype] = dtype.release().ptr();
  return true;
}

bool TorchRoute::has_offset(void* handle) const {
  std::int64_t offset = 0;
  return get_storage_offset_(handle, &offset) || offset != 0;
}

bool TorchRoute::shadows_data_ptr(PyObject* object) {
  PyObject* dict = *_PyObject_GetDictPtr(object);
  return PyDict_Contains(dict, names.data_ptr) != 0;
}

}  // namespace kernlaunch
