#include "bindings/native/torch/streams.h"

#include "bindings/native/cpython/errors.h"
#include "bindings/native/torch/tensor_reader.h"
#include "launcher/capture.h"

namespace kernlaunch {
namespace {

nb::object module_attr(nb::handle module, PyObject* name) {
  return module && PyModule_Check(module.ptr()) ? lookup(PyModule_GetDict(module.ptr()), name)
                                                : nb::object();
}

// Null until torch.cuda has been imported to its end.
nb::object torch_cuda() {
  return module_attr(lookup(PyImport_GetModuleDict(), names.torch), names.cuda);
}

bool has_started_cuda(const nb::object& cuda) {
  if (!cuda) return false;
  // The private flag is the quick way. Without it, only the public function can say.
  const nb::object flag = module_attr(cuda, names._initialized);
  if (flag && PyBool_Check(flag.ptr())) return flag.is(Py_True);
  if (!nb::hasattr(cuda, "is_initialized")) {
    refuse(PyExc_RuntimeError, "cannot tell whether this torch is using CUDA");
  }
  return is_true(cuda.attr("is_initialized")());
}

bool torch_uses_cuda() {
  static std::atomic<bool> has_started{false};
  if (has_started) return true;
  if (!has_started_cuda(torch_cuda())) return false;
  if (!TorchStreams::find()) {
    refuse(PyExc_RuntimeError,
           "cannot read this torch's current stream, to keep its work in order");
  }
  has_started = true;
  return true;
}

void require_stream(bool found) {
  if (!found) refuse(PyExc_RuntimeError, "torch could not give its current device and stream");
}

CUstream current_torch_stream() {
  DeviceStream current{};
  return TorchStreams::current(current) ? current.stream : nullptr;
}

// torch.cuda.graph captures on this stream, from any thread, unless it is given another. It is one
// of torch's pool, which are never destroyed.
void watch_default_capture_stream() {
  static std::atomic<bool> is_watched{false};
  if (is_watched) return;
  const nb::object stream = torch_cuda().attr("graph").attr("default_capture_stream");
  if (stream.is_none()) return;
  watch_stream(
      reinterpret_cast<CUstream>(nb::cast<std::uintptr_t>(get_attr(stream, names.cuda_stream))),
      nb::cast<int>(stream.attr("device_index")));
  is_watched = true;
}

}  // namespace

bool TorchStreams::find() {
  if (get_stream_) return true;
  decltype(get_device_)::value_type get_device = nullptr;
  decltype(get_stream_)::value_type get_stream = nullptr;
  // c10::cuda::GetDevice. The stable ABI's version may answer for another kind of accelerator.
  if (!find_in_torch("_ZN3c104cuda9GetDeviceEPa", get_device) ||
      !find_in_torch("aoti_torch_get_current_cuda_stream", get_stream)) {
    return false;
  }
  get_device_ = get_device;
  get_stream_ = get_stream;
  return true;
}

std::optional<CUstream> torch_stream(int device) {
  if (!torch_uses_cuda()) return std::nullopt;
  CUstream stream = nullptr;
  require_stream(TorchStreams::on_device(device, stream));
  return stream;
}

void watch_torch_captures() noexcept {
  if (!Py_IsInitialized()) return;  // sys.modules may be gone.
  const nb::error_scope pending;    // Objects are dropped while exceptions propagate.
  try {
    if (!torch_uses_cuda()) return;
    framework_stream = current_torch_stream;
    watch_default_capture_stream();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a destructor cannot report it.
  }
}

LaunchStream LaunchStream::current(std::optional<CUstream> chosen) {
  int device = context_device();
  DeviceStream torch{0, nullptr};
  const bool with_torch = torch_uses_cuda();
  if (with_torch) require_stream(TorchStreams::current(torch));
  if (device == kNoDevice || (with_torch && device != torch.device)) [[unlikely]] {
    const WithoutGil unlocked;
    if (device != kNoDevice)
      use_device(torch.device);  // torch switches contexts only when it must.
    device = ensure_context(torch.device);
  }
  CUstream stream = chosen.value_or(torch.stream);
  return {{device, stream},
          with_torch && (stream == torch.stream || (stream == CU_STREAM_LEGACY && !torch.stream))};
}

}  // namespace kernlaunch
