// What a kernlaunch.Buffer is made of, and what other launchers must do for one.
#pragma once

#include "bindings/native/standalone/bindings.h"
#include "launcher/memory.h"
#include "signature/signature.h"

namespace kernlaunch {

struct BufferMemory {
  ReleasesIdle releases;
  std::unique_ptr<const DeviceMemory> memory;
  Element element;
};

inline std::atomic<bool> any_buffer_was_made{false};

[[gnu::noinline]] void keep_buffers_if_captured(Objects args, CUstream stream);

// For a launcher that reads addresses with data_ptr(), which ties a Buffer only to the capture of
// torch's current stream. Ties those in `args`, in their tuples and under their `base` attributes
// to the capture of `stream`. Needs the GIL.
inline void keep_buffers(Objects args, CUstream stream) {
  if (stream && any_buffer_was_made.load(std::memory_order_relaxed)) [[unlikely]] {
    keep_buffers_if_captured(args, stream);
  }
}

}  // namespace kernlaunch
