// Reads CUDA tensors through torch's stable C functions, with no Python call and no link to torch.
#pragma once

#include <array>
#include <cstdint>

#include "bindings/native/python.h"
#include "launcher/device.h"

namespace kernlaunch {

struct CudaTensor {
  std::uint64_t address;
  std::int32_t dtype;   // torch's code, below TorchRoute::kDtypes
  std::int32_t device;  // kNoDevice when only the driver can say whether the address is good
};

// Sets itself up from the first tensor that it meets, and checks itself against Python's answers on
// the first tensor of each dtype. One disagreement turns it off for good. The GIL protects it.
class TorchRoute {
 public:
  static constexpr unsigned kDtypes = 64;

  // False for anything but a plain CUDA Tensor or Parameter: the caller then asks in Python.
  bool read(PyObject* object, CudaTensor& tensor) {
    const unsigned tag = Py_TYPE(object)->tp_version_tag;
    if (tag != tags_[0] && tag != tags_[1] && !adopt_type(object)) return false;
    char* bytes = reinterpret_cast<char*>(object);
    PyObject* attributes = *reinterpret_cast<PyObject**>(bytes + dict_offset_);
    if (attributes && shadows_data_ptr(object)) return false;

    void* handle = bytes + handle_offset_;
    std::int32_t device_type = 0;
    if (get_device_type_(handle, &device_type) || device_type != cuda_ ||
        get_device_index_(handle, &tensor.device) || get_dtype_(handle, &tensor.dtype) ||
        get_data_ptr_(handle, &tensor.address) || static_cast<unsigned>(tensor.dtype) >= kDtypes) {
      return false;
    }
    if (!dtype_names_[tensor.dtype] && !check_against_python(object, tensor)) return false;
    if (tensor.address < kAboveAnyOffset && has_offset(handle)) tensor.device = kNoDevice;
    return true;
  }

  // str(object.dtype), borrowed, or null where the caller has to ask in Python.
  PyObject* dtype_name(PyObject* object) const {
    const unsigned tag = Py_TYPE(object)->tp_version_tag;
    std::int32_t dtype = 0;
    const bool known = (tag == tags_[0] || tag == tags_[1]) &&
                       !get_dtype_(reinterpret_cast<char*>(object) + handle_offset_, &dtype);
    return known && static_cast<unsigned>(dtype) < kDtypes ? dtype_names_[dtype] : nullptr;
  }

 private:
  // A view of freed storage reports its bare offset as its address. No storage is this large.
  static constexpr std::uint64_t kAboveAnyOffset = std::uint64_t{1} << 44;
  static constexpr unsigned kNoTag = ~0U;

  template <typename T>
  using Getter = std::int32_t (*)(void* handle, T* result);

  bool adopt_type(PyObject* object);
  bool set_up(PyObject* tensor);
  bool check_against_python(PyObject* object, const CudaTensor& tensor);
  bool has_offset(void* handle) const;
  static bool shadows_data_ptr(PyObject* object);

  // Type version tags stand for Tensor and Parameter, so that patching either class is noticed.
  std::array<unsigned, 2> tags_{kNoTag, kNoTag};
  std::ptrdiff_t handle_offset_ = 0;
  std::ptrdiff_t dict_offset_ = 0;
  std::int32_t cuda_ = 0;
  Getter<std::int32_t> get_device_type_ = nullptr;
  Getter<std::int32_t> get_device_index_ = nullptr;
  Getter<std::int32_t> get_dtype_ = nullptr;
  Getter<std::uint64_t> get_data_ptr_ = nullptr;
  Getter<std::int64_t> get_storage_offset_ = nullptr;
  std::array<PyObject*, kDtypes> dtype_names_{};
  bool unusable_ = false;
};

inline constinit TorchRoute torch_route;

// torch's current device, and its current stream there. Each call returns non-zero on failure.
struct TorchPlace {
  int (*get_device)(signed char* device) = nullptr;
  std::int32_t (*get_stream)(std::int32_t device, CUstream* stream) = nullptr;

  // False when no CUDA build of torch is loaded.
  bool find_functions();
};

}  // namespace kernlaunch
