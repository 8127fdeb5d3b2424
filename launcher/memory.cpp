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
  const RelaxedCaptureMode relaxed;
  if (size) check(driver().MemcpyAsync(to, from, size, stream), "copying a buffer");
  synchronize(stream);
}

// The legacy stream waits for every blocking one, and using it would ruin a capture of those.
void copy_on_null_stream(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  CUstreamCaptureStatus status{};
  if (driver().StreamIsCapturing(CU_STREAM_LEGACY, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    throw std::invalid_argument("a buffer cannot be copied during a capture");
  }
  copy(to, from, size, nullptr);
}

}  // namespace

DeviceMemory::DeviceMemory(std::size_t size)
    : size_(size), device_(required_device()), context_(owning_context()) {
  const RelaxedCaptureMode relaxed;  // A graph that is given the memory keeps it.
  CUresult result = size ? driver().MemAlloc(&address_, size) : CUDA_SUCCESS;
  if (result == CUDA_ERROR_OUT_OF_MEMORY && !is_being_captured(device_)) {
    synchronize();  // Dropped buffers may hold enough.
    result = driver().MemAlloc(&address_, size);
  }
  if (result != CUDA_SUCCESS) throw_driver_error(result, concat("allocating ", size, " bytes"));
  resource_ = std::make_shared<Resource>(
      [address = address_, context = context_] {
        if (!address) return;
        const ContextScope scope(context);
        driver().MemFree(address);
      },
      size);
}

void DeviceMemory::wait() const {
  if (const std::uint64_t others = used_on_ & ~bit_of(device_)) {
    for (int device = 0; device < device_count(); ++device) {
      if (!(others & bit_of(device)) || !is_active(device)) continue;
      const ContextScope scope(primary_context(device));
      wait_for_context();
    }
  }
  const ContextScope scope(context_);
  synchronize();
}

void DeviceMemory::check_range(std::size_t offset, std::size_t size) const {
  if (offset > size_ || size > size_ - offset) {
    throw std::invalid_argument(
        concat(size, " bytes at offset ", offset, " do not fit a buffer of ", size_));
  }
}

void DeviceMemory::copy_in_order(CUdeviceptr to, CUdeviceptr from, std::size_t size,
                                 std::optional<CUstream> stream) const {
  if (stream) return copy(to, from, size, *stream);
  if (is_being_captured(device_)) {
    throw std::invalid_argument("a buffer cannot be copied during a capture");
  }
  wait();
  const ContextScope scope(context_);
  copy(to, from, size, nullptr);
}

void DeviceMemory::write(std::size_t offset, const void* from, std::size_t size,
                         std::optional<CUstream> stream) const {
  check_range(offset, size);
  copy_in_order(address_ + offset, reinterpret_cast<CUdeviceptr>(from), size, stream);
}

void DeviceMemory::read(std::size_t offset, void* to, std::size_t size,
                        std::optional<CUstream> stream) const {
  check_range(offset, size);
  copy_in_order(reinterpret_cast<CUdeviceptr>(to), address_ + offset, size, stream);
}

void DeviceMemory::fill(const void* from, std::size_t size) const {
  check_range(0, size);
  const ContextScope scope(context_);
  copy_on_null_stream(address_, reinterpret_cast<CUdeviceptr>(from), size);
}

Stream::Stream() {
  const int device = required_device();
  CUcontext context = owning_context();
  check(driver().StreamCreate(&handle_, CU_STREAM_NON_BLOCKING), "creating a stream");
  watch_stream(handle_, device);
  resource_ = std::make_shared<Resource>([handle = handle_, context] {
    unwatch_stream(handle);
    const ContextScope scope(context);
    driver().StreamDestroy(handle);
  });
}

Event::Event(CUstream stream) {
  // An event is recorded only by streams of its own context. Any stream can wait for it.
  CUcontext context = exact_context(stream);
  const ContextScope scope(context == current_context() ? nullptr : context);
  CUevent event = nullptr;
  check(driver().EventCreate(&event, CU_EVENT_DISABLE_TIMING), "creating an event");
  handle_.reset(event);
  check(driver().EventRecord(event, stream), "recording an event");
}

bool Event::has_passed() const {
  const RelaxedCaptureMode relaxed;
  return driver().EventQuery(handle_.get()) != CUDA_ERROR_NOT_READY;
}

void Event::hold_back(CUstream stream) const {
  check(driver().StreamWaitEvent(stream, handle_.get(), 0), "waiting for another stream");
}

void synchronize(CUstream stream) {
  if (Capture::of(stream).graph) {
    throw std::invalid_argument("a stream cannot be waited for while it is captured");
  }
  const RelaxedCaptureMode relaxed;
  check(driver().StreamSynchronize(stream), "waiting for a stream");
}

void order_after(CUstream consumer, CUstream producer, CUcontext producer_context) {
  const auto canonical = [](CUstream stream) { return stream ? stream : CU_STREAM_LEGACY; };
  if (canonical(consumer) == canonical(producer) && !(producer_context && is_special(producer))) {
    return;
  }
  // A wait across the edge of a capture, either way, would ruin it. Nothing in a graph runs until
  // a replay, which is its caller's to order.
  const auto graph_of = [&](CUstream stream) {
    return canonical(stream) == CU_STREAM_LEGACY ? nullptr : Capture::of(stream).graph;
  };
  if (graph_of(consumer) != graph_of(producer)) return;
  const Event produced = [&] {
    const ContextScope scope(producer_context);
    return Event(producer);
  }();
  produced.hold_back(consumer);
}

}  // namespace kernlaunch
