// Where the standalone API's work goes: the current context, and a stream.
#pragma once

#include <optional>

#include "bindings/native/python.h"
#include "launcher/driver.h"

namespace kernlaunch {

struct Queue {
  int device;
  CUstream stream;
  bool is_torchs = false;  // torch's current stream, whose order torch's allocator already keeps

  // Makes a context current if there is none. Where torch is using CUDA, the device and the default
  // stream are torch's current ones. Otherwise the default is the null stream.
  static Queue current(std::optional<CUstream> chosen = std::nullopt);
};

// torch's current stream on a device, or nothing if torch is not using CUDA.
std::optional<CUstream> torch_stream(int device);

// Tells the launcher where torch may be capturing. Call before anything that waits or releases.
void watch_torch_captures() noexcept;

// Takes None, a handle, a torch or CuPy stream, or anything with __cuda_stream__.
std::optional<CUstream> read_stream(nb::handle stream);

}  // namespace kernlaunch
