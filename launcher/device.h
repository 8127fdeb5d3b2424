// Devices, their contexts, and the memory that they can reach. Whatever needs CUDA starts it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "launcher/driver.h"
#include "launcher/error.h"

namespace kernlaunch {

inline constexpr int kNoDevice = -1;

// A block's shared memory, static and dynamic, unless the kernel's limit is raised.
inline constexpr int kDefaultSharedLimit = 48 * 1024;

int device_count();
std::string device_name(int device);
int device_attribute(int device, CUdevice_attribute attribute);
unsigned architecture_of(int device);  // 90 for sm_90

// Retained once and never released, since modules and other libraries live in it.
CUcontext primary_context(int device);

// Whether anything in this process has created the device's primary context.
bool is_active(int device);

// The device of the calling thread's context, or kNoDevice when it has no usable context.
[[gnu::always_inline]] inline int context_device() {
  CUdevice device = 0;
  return driver().CtxGetDevice(&device) == CUDA_SUCCESS ? device : kNoDevice;
}

// The same, for a thread that must have a context. Throws DriverError.
int required_device();

// Makes the device's primary context current.
void use_device(int device);

// Makes the device's primary context current, unless the thread has a context already.
// Returns the device of the context that is then current.
int ensure_context(int device);

CUcontext current_context();

// For the null stream and the driver's two other special ones, which mean the current context's.
inline bool is_special(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

// The context that owns what is created on `stream`, or in the current context for a special
// stream. A green context owns nothing, and may be destroyed first: its device's primary does.
CUcontext owning_context(CUstream stream = nullptr);

// The context that a stream belongs to, even a green one. It is valid for as long as the stream.
CUcontext exact_context(CUstream stream);

// The owning context and the device of a stream. For a special stream, null and kNoDevice.
struct StreamContext {
  static StreamContext of(CUstream stream);

  CUcontext context = nullptr;
  int device = kNoDevice;
};

// Makes a context current, unless it is null, and puts the thread's own back afterwards.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) : pushed_(context != nullptr) {
    if (pushed_) [[unlikely]] {
      check(driver().CtxPushCurrent(context), "switching to another context");
    }
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (CUcontext popped = nullptr; pushed_) driver().CtxPopCurrent(&popped);
  }

 private:
  bool pushed_;
};

// The address by which a kernel in the current context reaches `address`, if it can.
std::optional<std::uint64_t> device_address(std::uint64_t address);

// The device that holds `address`, or kNoDevice for anything but device memory.
int owning_device(std::uint64_t address);

void set_printf_fifo_size(std::size_t bytes);
bool is_capturing(CUstream stream);

}  // namespace kernlaunch
