#include "bindings/native/standalone/queue.h"

#include "bindings/native/errors.h"
#include "bindings/native/values.h"
#include "launcher/capture.h"
#include "launcher/error.h"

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

// Needs no GIL, and is used only once torch has been found.
CUstream current_torch_stream() {
  static const TorchPlace torch_place = [] {
    TorchPlace found;
    found.find_functions();
    return found;
  }();
  signed char device = 0;
  CUstream stream = nullptr;
  return torch_place.get_device(&device) || torch_place.get_stream(device, &stream) ? nullptr
                                                                                    : stream;
}

// Looks, and never imports. Once true it stays true.
bool torch_uses_cuda(TorchPlace& torch_place) {
  if (torch_place.get_stream) return true;
  if (!has_started_cuda(torch_cuda())) return false;
  if (!torch_place.find_functions()) {
    refuse(PyExc_RuntimeError,
           "cannot read this torch's current stream, to keep its work in order");
  }
  return true;
}

CUstream stream_of(const TorchPlace& torch_place, int device) {
  CUstream stream = nullptr;
  if (torch_place.get_stream(device, &stream)) {
    refuse(PyExc_RuntimeError, "torch could not give its current stream");
  }
  return stream;
}

// torch.cuda.graph captures on this stream, from any thread, unless it is given another. It is one
// of torch's pool, which are never destroyed.
void watch_default_capture_stream() {
  static std::atomic<bool> is_watched{false};
  if (is_watched) return;
  const nb::object stream = torch_cuda().attr("graph").attr("default_capture_stream");
  if (const std::optional<CUstream> handle = read_stream(stream)) {
    watch_stream(*handle, nb::cast<int>(stream.attr("device_index")));
    is_watched = true;
  }
}

}  // namespace

std::optional<CUstream> torch_stream(int device) {
  TorchPlace& torch_place = per_thread<TorchPlace>();
  if (!torch_uses_cuda(torch_place)) return std::nullopt;
  return stream_of(torch_place, device);
}

void watch_torch_captures() noexcept {
  if (!Py_IsInitialized()) return;  // sys.modules may be gone.
  const nb::error_scope pending;    // Objects are dropped while exceptions propagate.
  try {
    if (!torch_uses_cuda(per_thread<TorchPlace>())) return;
    framework_stream = current_torch_stream;
    watch_default_capture_stream();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a destructor cannot report it.
  }
}

Queue Queue::current(std::optional<CUstream> chosen) {
  int device = context_device();
  signed char wanted = 0;
  TorchPlace& torch_place = per_thread<TorchPlace>();
  const bool with_torch = torch_uses_cuda(torch_place);
  if (with_torch)
    check(static_cast<CUresult>(torch_place.get_device(&wanted)), "reading torch's device");
  if (device == kNoDevice || (with_torch && device != wanted)) [[unlikely]] {
    const WithoutGil unlocked;
    if (device != kNoDevice) use_device(wanted);  // torch switches contexts only when it must.
    device = ensure_context(wanted);
  }
  if (!with_torch) return {device, chosen.value_or(nullptr)};
  CUstream torchs = stream_of(torch_place, device);
  if (!chosen) return {device, torchs, true};
  return {device, *chosen, *chosen == torchs || (*chosen == CU_STREAM_LEGACY && !torchs)};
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
      about("the stream", [&] { return convert_pointer(handle.ptr(), kNoDevice); }));
}

}  // namespace kernlaunch
