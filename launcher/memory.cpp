#include "launcher/memory.h"

#include <stdexcept>

#include "launcher/device.h"
#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

void copy(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  // A graph would copy from the host's memory at each replay, long after it is gone.
  if (Capture::of(stream).graph)
    throw std::invalid_argument("a buffer cannot be copied during a capture");
  if (size) check(driver().MemcpyAsync(to, from, size, stream), "copying a buffer");
  synchronize(stream);
}

}  // namespace

DeviceMemory::DeviceMemory(std::size_t size) : size_(size), device_(required_device()) {
  CUcontext context = primary_context(device_);
  CUresult result = size ? driver().MemAlloc(&address_, size) : CUDA_SUCCESS;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    synchronize();  // Dropped buffers may hold enough.
    result = driver().MemAlloc(&address_, size);
  }
  if (result != CUDA_SUCCESS) throw_driver_error(result, concat("allocating ", size, " bytes"));
  resource_ = std::make_shared<Resource>(
      [address = address_, context] {
        if (!address) return;
        const ContextScope scope(context);
        driver().MemFree(address);
      },
      size);
}

void DeviceMemory::check_range(std::size_t offset, std::size_t size) const {
  if (offset > size_ || size > size_ - offset) {
    throw std::invalid_argument(
        concat(size, " bytes at offset ", offset, " do not fit a buffer of ", size_));
  }
}

void DeviceMemory::write(std::size_t offset, const void* from, std::size_t size,
                         CUstream stream) const {
  check_range(offset, size);
  copy(address_ + offset, reinterpret_cast<CUdeviceptr>(from), size, stream);
}

void DeviceMemory::read(std::size_t offset, void* to, std::size_t size, CUstream stream) const {
  check_range(offset, size);
  copy(reinterpret_cast<CUdeviceptr>(to), address_ + offset, size, stream);
}

Stream::Stream() : context_(current_context()) {
  check(driver().StreamCreate(&handle_, CU_STREAM_NON_BLOCKING), "creating a stream");
}

Stream::~Stream() {
  release_quietly([this] {
    const ContextScope scope(context_);
    driver().StreamDestroy(handle_);
  });
}

void synchronize(CUstream stream) {
  check(driver().StreamSynchronize(stream), "waiting for a stream");
}

void order_after(CUstream consumer, CUstream producer) {
  const auto canonical = [](CUstream stream) { return stream ? stream : CU_STREAM_LEGACY; };
  if (canonical(consumer) == canonical(producer)) return;
  // A graph cannot wait for work outside it, and trying would ruin the capture. Nothing runs until
  // a replay, which is its caller's to order.
  const auto is_captured = [&](CUstream stream) {
    return canonical(stream) != CU_STREAM_LEGACY && Capture::of(stream).graph;
  };
  if (is_captured(consumer) && !is_captured(producer)) return;

  CUevent event = nullptr;
  CUresult result = [&] {
    // An event is recorded only by streams of its own context. Any stream can wait for it.
    const ContextScope scope(StreamHome::of(producer).context);
    const CUresult created = driver().EventCreate(&event, CU_EVENT_DISABLE_TIMING);
    return created == CUDA_SUCCESS ? driver().EventRecord(event, producer) : created;
  }();
  if (result == CUDA_SUCCESS) result = driver().StreamWaitEvent(consumer, event, 0);
  if (event) driver().EventDestroy(event);
  check(result, "has a stream that could not be waited for");
}

}  // namespace kernlaunch
