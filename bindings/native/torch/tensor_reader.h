// Reads CUDA tensors through torch's stable C functions, with no Python call and no link to torch.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "bindings/native/cpython/objects.h"
#include "launcher/device.h"

namespace kernlaunch {

struct CudaTensor {
  std::uint64_t address;
  std::int32_t dtype;   // torch's code, below TensorReader::kDtypes
  std::int32_t device;  // kNoDevice when only the driver can say whether the address is good
};

// Sets itself up from the first tensor that it meets, and checks itself against Python's answers on
// the first tensor of each dtype. One disagreement turns it off for good.
class TensorReader {
 public:
  static constexpr unsigned kDtypes = 64;

  // False for anything but a dense CUDA tensor, neither negated nor conjugated, whose class leaves
  // data_ptr() alone: the caller then asks in Python.
  [[gnu::always_inline]] bool read(PyObject* object, CudaTensor& tensor) {
    if (!is_adopted(object) && !adopt_type(object)) [[unlikely]] {
      return false;
    }
    if (has_attributes(object) && shadows_data_ptr(object)) [[unlikely]] {
      return false;
    }

    void* handle = handle_of(object);
    const Traits traits = traits_of(handle);
    if (traits.device_type != cuda_ || traits.dtype >= kDtypes || has_unusual_keys(handle) ||
        get_data_ptr_(handle, &tensor.address)) [[unlikely]] {
      return false;
    }
    tensor.dtype = traits.dtype;
    tensor.device = traits.device_index;  // NOLINT(bugprone-signed-char-misuse)
    if (!dtype_names_[traits.dtype] && !check_against_python(object, tensor)) [[unlikely]] {
      return false;
    }
    if (tensor.address < kAboveAnyOffset && lacks_storage(handle, tensor)) [[unlikely]] {
      tensor.device = kNoDevice;
    }
    return true;
  }

  // str(object.dtype), borrowed, or null where the caller has to ask in Python.
  PyObject* dtype_name(PyObject* object) const {
    if (!is_adopted(object)) return nullptr;
    const Traits traits = traits_of(handle_of(object));
    return traits.dtype < kDtypes ? dtype_names_[traits.dtype] : nullptr;
  }

  // The at::Tensor inside an object that read() has accepted.
  void* handle_of(nb::handle tensor) const {
    return reinterpret_cast<char*>(tensor.ptr()) + handle_offset_;
  }

  // False on a torch whose dispatch keys were not found, where read() takes negated views too.
  bool checks_keys() const { return keys_offset_ != 0; }

 private:
  // A view of freed storage reports its bare offset as its address. No storage is this large, so
  // most tensors need not be asked for their offset.
  static constexpr std::uint64_t kAboveAnyOffset = std::uint64_t{1} << 44;
  static constexpr unsigned kTags = 64;

  template <typename T>
  using Getter = std::int32_t (*)(void* handle, T* result);

  // torch keeps these side by side. Reading them in place halves the cost of a tensor.
  struct Traits {
    std::uint16_t dtype;
    std::int8_t device_type;
    std::int8_t device_index;

    bool operator==(const Traits&) const = default;
  };

  template <typename T>
  static T field_at(void* handle, std::ptrdiff_t offset) {
    T field{};
    std::memcpy(&field, *static_cast<char**>(handle) + offset, sizeof field);
    return field;
  }

  // Sparse, batched, functional and other such tensors have dispatch keys that a dense one lacks.
  // Asking for the address of one makes torch's C function print a stack trace.
  bool has_unusual_keys(void* handle) const {
    return field_at<std::uint64_t>(handle, keys_offset_) & unusual_keys_;
  }

  Traits traits_of(void* handle) const {
    return traits_offset_ ? field_at<Traits>(handle, traits_offset_) : ask_traits(handle);
  }

  [[gnu::noinline]] Traits ask_traits(void* handle) const;
  bool locate_fields(PyObject* tensor);
  void locate_keys(nb::handle torch, const std::vector<nb::object>& samples);

  bool has_attributes(PyObject* object) const {
    const char* bytes = reinterpret_cast<char*>(object);
#if PY_VERSION_HEX >= 0x030E0000
    // From 3.14 they may follow the object, after a header whose second byte counts them.
    const PyTypeObject* type = Py_TYPE(object);
    if ((type->tp_flags & Py_TPFLAGS_INLINE_VALUES) && bytes[type->tp_basicsize + 1]) return true;
#endif
    return *reinterpret_cast<PyObject* const*>(bytes + dict_offset_) != nullptr;
  }

  bool is_adopted(PyObject* object) const {
    const unsigned tag = load(Py_TYPE(object)->tp_version_tag);
    return adopted_[tag % kTags] == ~tag;
  }

  [[gnu::noinline]] bool adopt_type(PyObject* object);
  bool set_up(PyObject* tensor);
  [[gnu::cold]] bool check_against_python(PyObject* object, const CudaTensor& tensor);
  bool lacks_storage(void* handle, const CudaTensor& tensor) const {
    std::int64_t offset = 0;
    return get_storage_offset_(handle, &offset) ||
           (offset != 0 &&
            tensor.address == static_cast<std::uint64_t>(offset) * item_sizes_[tensor.dtype]);
  }
  static bool shadows_data_ptr(PyObject* object);

  // Classes that have been looked at, by version tag, so that patching one is noticed. Tags are
  // stored inverted, which makes an empty entry match none.
  std::array<unsigned, kTags> adopted_{};
  std::array<unsigned, kTags> rejected_{};
  std::ptrdiff_t handle_offset_ = 0;
  std::ptrdiff_t dict_offset_ = 0;
  std::ptrdiff_t traits_offset_ = 0;  // 0 where they were not found
  std::ptrdiff_t keys_offset_ = 0;
  std::uint64_t unusual_keys_ = 0;  // 0 where the keys were not found
  std::int32_t cuda_ = 0;
  Getter<std::int32_t> get_device_type_ = nullptr;
  Getter<std::int32_t> get_device_index_ = nullptr;
  Getter<std::int32_t> get_dtype_ = nullptr;
  Getter<std::uint64_t> get_data_ptr_ = nullptr;
  Getter<std::int64_t> get_storage_offset_ = nullptr;
  std::array<PyObject*, kDtypes> dtype_names_{};
  std::array<std::uint8_t, kDtypes> item_sizes_{};
  bool unusable_ = false;
};

inline TensorReader& tensor_reader() { return gil_or_thread_local<TensorReader>(); }

// Sets `function` to that symbol of torch's libraries. False if no CUDA build of torch has it.
template <typename Function>
bool find_in_torch(const char* name, Function& function) {
  void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  function = library ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
  return function != nullptr;
}

}  // namespace kernlaunch
