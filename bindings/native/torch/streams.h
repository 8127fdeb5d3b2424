// The only lookup of the current device and stream. Nothing here imports torch.
#pragma once

#include <optional>

#include "bindings/native/cpython/objects.h"
#include "launcher/driver.h"

namespace kernlaunch {

struct DeviceStream {
  int device;
  CUstream stream;

  bool operator==(const DeviceStream&) const = default;
};

// torch's C functions for its current device and stream. They need no GIL, and give 0 on success.
class TorchStreams {
 public:
  // False when no CUDA build of torch is loaded. The rest may be called once this has been true.
  static bool find();

  [[gnu::always_inline]] static bool current(DeviceStream& result) {
    signed char device = 0;
    if (get_device_.load(std::memory_order_relaxed)(&device)) return false;
    result.device = device;  // NOLINT(bugprone-signed-char-misuse)
    return on_device(result.device, result.stream);
  }

  static bool on_device(int device, CUstream& stream) {
    return get_stream_.load(std::memory_order_relaxed)(device, &stream) == 0;
  }

 private:
  static inline std::atomic<int (*)(signed char* device)> get_device_{nullptr};
  static inline std::atomic<std::int32_t (*)(std::int32_t device, CUstream* stream)> get_stream_{
      nullptr};
};

// Where the Python API's work goes.
struct LaunchStream : DeviceStream {
  // Makes a context current if there is none. Where torch is using CUDA, the device and the default
  // stream are torch's current ones. Otherwise the default is the null stream.
  static LaunchStream current(std::optional<CUstream> chosen = std::nullopt);

  bool is_torch_current = false;  // If so, torch's allocator already keeps its tensors in order.
};

// torch's current stream on a device, or nothing if torch is not using CUDA.
std::optional<CUstream> torch_stream(int device);

// Tells the launcher where torch may be capturing. Call before anything that waits or releases.
void watch_torch_captures() noexcept;

}  // namespace kernlaunch
