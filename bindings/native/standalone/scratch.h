// Device memory for the scratch parameters of a kernel.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "launcher/memory.h"

namespace kernlaunch {

// Launches on one stream run in turn, and so share a block. It grows with the largest of them.
class ScratchPool {
 public:
  // At least `size` bytes in the current context, for one launch on `stream`. Hold the result until
  // that is queued. `overlaps` is for a launch that may start before the last has ended. May block.
  std::shared_ptr<const DeviceMemory> take(std::size_t size, CUstream stream,
                                           const Capture& capture, bool overlaps);

 private:
  using Key = std::tuple<CUcontext, CUstream, std::thread::id>;

  // A programmatic launch takes the one that was used longest ago, and any other the last one.
  struct Blocks {
    std::array<std::shared_ptr<const DeviceMemory>, 4> ring;
    std::size_t turn = 0;
  };

  std::mutex mutex_;  // protects the map, and is never held across a driver call
  std::map<Key, Blocks> blocks_;
};

}  // namespace kernlaunch
