// Reads CUDA tensors through torch's stable C functions, with no Python call and no link to torch.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "bindings/native/python.h"
#include "launcher/device.h"

namespace kernlaunch {

struct CudaTensor {
  std::uint64_t address;
  std::int32_t dtype;   // torch's code, below TorchRoute::kDtypes
  std::int32_t device;  // kNoDevice when only the driver can say whether the address is good
};

// Sets itself up from the first tensor that it meets, and checks itself against Python's answers on
// the first tensor of each dtype. One disagreement turns it off for good.
class TorchRoute {
 public:
  static constexpr unsigned kDtypes = 64;

  // False for anything but a CUDA tensor whose class leaves data_ptr() alone: the caller then asks
  // in Python.
  [[gnu::always_inline]] bool read(PyObject* object, CudaTensor& tensor) {
    if (!is_adopted(object) && !adopt_type(object)) [[unlikely]] {
      return false;
    }
    if (has_attributes(object) && shadows_data_ptr(object)) [[unlikely]] {
      return false;
    }

    void* handle = reinterpret_cast<char*>(object) + handle_offset_;
    const Traits traits = traits_of(handle);
    if (traits.device_type != cuda_ || traits.dtype >= kDtypes ||
        get_data_ptr_(handle, &tensor.address)) [[unlikely]] {
      return false;
    }
    tensor.dtype = traits.dtype;
    tensor.device = traits.device_index;  // NOLINT(bugprone-signed-char-misuse)
    if (!dtype_names_[traits.dtype] && !check_against_python(object, tensor)) [[unlikely]] {
      return false;
    }
    if (tensor.address < kAboveAnyOffset && has_offset(handle)) [[unlikely]] {
      tensor.device = kNoDevice;
    }
    return true;
  }

  // str(object.dtype), borrowed, or null where the caller has to ask in Python.
  PyObject* dtype_name(PyObject* object) const {
    if (!is_adopted(object)) return nullptr;
    const Traits traits = traits_of(reinterpret_cast<char*>(object) + handle_offset_);
    return traits.dtype < kDtypes ? dtype_names_[traits.dtype] : nullptr;
  }

 private:
  // A view of freed storage reports its bare offset as its address. No storage is this large.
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

  static Traits traits_at(void* handle, std::ptrdiff_t offset) {
    Traits traits{};
    std::memcpy(&traits, *static_cast<char**>(handle) + offset, sizeof traits);
    return traits;
  }

  Traits traits_of(void* handle) const {
    return traits_offset_ ? traits_at(handle, traits_offset_) : ask_traits(handle);
  }

  [[gnu::noinline]] Traits ask_traits(void* handle) const;
  void locate_traits(PyObject* tensor);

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
  bool has_offset(void* handle) const;
  static bool shadows_data_ptr(PyObject* object);

  // Classes that have been looked at, by version tag, so that patching one is noticed. Tags are
  // stored inverted, which makes an empty entry match none.
  std::array<unsigned, kTags> adopted_{};
  std::array<unsigned, kTags> rejected_{};
  std::ptrdiff_t handle_offset_ = 0;
  std::ptrdiff_t dict_offset_ = 0;
  std::ptrdiff_t traits_offset_ = 0;  // 0 where they were not found
  std::int32_t cuda_ = 0;
  Getter<std::int32_t> get_device_type_ = nullptr;
  Getter<std::int32_t> get_device_index_ = nullptr;
  Getter<std::int32_t> get_dtype_ = nullptr;
  Getter<std::uint64_t> get_data_ptr_ = nullptr;
  Getter<std::int64_t> get_storage_offset_ = nullptr;
  std::array<PyObject*, kDtypes> dtype_names_{};
  bool unusable_ = false;
};

inline TorchRoute& torch_route() { return per_thread<TorchRoute>(); }

// torch's current device, and its current stream there. Each call returns non-zero on failure.
struct TorchPlace {
  int (*get_device)(signed char* device) = nullptr;
  std::int32_t (*get_stream)(std::int32_t device, CUstream* stream) = nullptr;

  // False when no CUDA build of torch is loaded.
  bool find_functions();
};

}  // namespace kernlaunch
