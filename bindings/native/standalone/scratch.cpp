#include "bindings/native/standalone/scratch.h"

namespace kernlaunch {
namespace {

// Nothing says when a stream is destroyed, so its block goes when this many others have come.
constexpr std::size_t kMostStreams = 64;

std::shared_ptr<const DeviceMemory> allocate(std::size_t size, const Capture& capture) {
  if (!capture.graph) release_if_due();
  auto block = std::make_shared<const DeviceMemory>(size);
  block->use(capture, block->device());
  return block;
}

}  // namespace

std::shared_ptr<const DeviceMemory> ScratchPool::take(std::size_t size, CUstream stream,
                                                      const Capture& capture, bool overlaps) {
  // A graph may be replayed on any stream, beside any other launch.
  if (capture.graph) return allocate(size, capture);

  const Key key(is_special(stream) ? current_context() : nullptr, stream,
                stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id());
  std::unique_lock lock(mutex_);
  if (blocks_.size() >= kMostStreams && !blocks_.contains(key)) blocks_.clear();
  Blocks& own = blocks_[key];
  const std::size_t turn = own.turn = (own.turn + overlaps) % own.ring.size();
  if (const auto& known = own.ring[turn]) {
    if (known->size() >= size) return known;
    size = std::max(size, 2 * known->size());
  }
  lock.unlock();
  auto block = allocate(size, capture);
  lock.lock();
  return blocks_[key].ring[turn] = std::move(block);
}

}  // namespace kernlaunch
