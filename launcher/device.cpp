#include "launcher/device.h"

#include <array>
#include <atomic>
#include <utility>

#include "signature/text.h"

namespace kernlaunch {
namespace {

void start_cuda() { check(driver().Init(0), "starting CUDA"); }

CUdevice device_handle(int device) {
  start_cuda();
  CUdevice handle = 0;
  if (const CUresult result = driver().DeviceGet(&handle, device)) {
    throw_driver_error(result, concat("there is no device ", device));
  }
  return handle;
}

// CUDA 12's first cuStreamGetCtx refuses the stream of a green context.
std::pair<CUcontext, CUgreenCtx> contexts_of(CUstream stream) {
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  const Driver& cuda = driver();
  check(cuda.StreamGetContexts ? cuda.StreamGetContexts(stream, &context, &green)
                               : cuda.StreamGetCtx(stream, &context),
        "finding a stream's context");
  return {context, green};
}

}  // namespace

int required_device() {
  CUdevice device = 0;
  check(driver().CtxGetDevice(&device), "reading the current device");
  return device;
}

CUcontext primary_context(int device) {
  // Two threads may both retain one, which does no harm.
  static std::array<std::atomic<CUcontext>, 256> retained{};
  const bool is_kept = static_cast<std::size_t>(device) < retained.size();
  CUcontext context = is_kept ? retained[device].load() : nullptr;
  if (context) return context;
  check(driver().DevicePrimaryCtxRetain(&context, device_handle(device)), "creating a context");
  if (is_kept) retained[device] = context;
  return context;
}

bool is_active(int device) {
  unsigned flags = 0;
  int active = 0;
  check(driver().DevicePrimaryCtxGetState(device_handle(device), &flags, &active),
        "asking whether a device is in use");
  return active != 0;
}

unsigned architecture_of(int device) {
  return device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
         device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

int device_count() {
  start_cuda();
  int count = 0;
  check(driver().DeviceGetCount(&count), "counting devices");
  return count;
}

std::string device_name(int device) {
  std::array<char, 256> name{};
  check(driver().DeviceGetName(name.data(), name.size() - 1, device_handle(device)),
        "reading a device's name");
  return name.data();
}

int device_attribute(int device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().DeviceGetAttribute(&value, attribute, device_handle(device)),
        "reading a device attribute");
  return value;
}

void use_device(int device) {
  check(driver().CtxSetCurrent(primary_context(device)), "making a context current");
}

CUcontext current_context() {
  CUcontext context = nullptr;
  check(driver().CtxGetCurrent(&context), "reading the current context");
  return context;
}

int ensure_context(int device) {
  if (const int current = context_device(); current != kNoDevice) return current;
  start_cuda();
  if (!current_context()) use_device(device);
  return required_device();
}

CUcontext owning_context(CUstream stream) {
  return contexts_of(is_special(stream) ? nullptr : stream).first;
}

CUcontext exact_context(CUstream stream) {
  if (is_special(stream)) return current_context();
  auto [context, green] = contexts_of(stream);
  if (green) check(driver().CtxFromGreenCtx(&context, green), "finding a stream's context");
  return context;
}

StreamContext StreamContext::of(CUstream stream) {
  if (is_special(stream)) return {};
  CUcontext context = owning_context(stream);
  const ContextScope scope(context == current_context() ? nullptr : context);
  return {context, required_device()};
}

std::optional<std::uint64_t> device_address(std::uint64_t address) {
  CUdeviceptr translated = 0;
  const CUresult result =
      driver().PointerGetAttribute(&translated, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address);
  if (result == CUDA_ERROR_INVALID_VALUE) return std::nullopt;
  check(result, "could not be looked up");
  return translated;
}

int owning_device(std::uint64_t address) {
  int device = kNoDevice;
  const CUresult result =
      driver().PointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
  return result == CUDA_SUCCESS && device >= 0 ? device : kNoDevice;
}

void set_printf_fifo_size(std::size_t bytes) {
  // Once a kernel has printed, the driver refuses even the size that it already has.
  std::size_t current = 0;
  check(driver().CtxGetLimit(&current, CU_LIMIT_PRINTF_FIFO_SIZE), "reading the printf limit");
  if (current == bytes) return;
  check(driver().CtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, bytes), "setting the printf limit");
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().StreamIsCapturing(stream, &status), "asking whether a stream is captured");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace kernlaunch
