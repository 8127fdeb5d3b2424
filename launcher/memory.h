// Device memory and streams of our own, for programs that have no other CUDA library.
#pragma once

#include "launcher/lifetime.h"

namespace kernlaunch {

// Everything here needs a current context, and throws DriverError.
class DeviceMemory {
 public:
  explicit DeviceMemory(std::size_t size);

  std::uint64_t address() const { return address_; }
  std::size_t size() const { return size_; }
  int device() const { return device_; }
  const std::shared_ptr<Resource>& resource() const { return resource_; }

  // Call before queueing work on `device` that needs the memory.
  void use(const Capture& capture, int device) const {
    resource_->use(capture);
    const std::uint64_t bit = bit_of(device);
    if (!(used_on_.load(std::memory_order_relaxed) & bit)) used_on_ |= bit;
  }

  bool was_used() const { return used_on_ != 0; }

  // Waits for the memory's own device, and for each that it was used on.
  void wait() const;

  // Both follow the stream's earlier work, or with no stream a wait(), and return when the copy is
  // done. They throw std::invalid_argument for a range that is not inside the allocation.
  void write(std::size_t offset, const void* from, std::size_t size,
             std::optional<CUstream> stream) const;
  void read(std::size_t offset, void* to, std::size_t size, std::optional<CUstream> stream) const;

  // Gives new memory its contents. That needs no wait, and so may be done during a capture.
  void fill(const void* from, std::size_t size) const;

 private:
  static std::uint64_t bit_of(int device) { return std::uint64_t{1} << (device & 63); }

  void check_range(std::size_t offset, std::size_t size) const;
  void copy_in_order(CUdeviceptr to, CUdeviceptr from, std::size_t size,
                     std::optional<CUstream> stream) const;

  CUdeviceptr address_ = 0;
  std::size_t size_;
  int device_;
  CUcontext context_;
  std::shared_ptr<Resource> resource_;
  mutable std::atomic<std::uint64_t> used_on_{0};  // a bit for each device
};

// Runs alongside the null stream. The driver lets queued work finish after it is destroyed.
class Stream {
 public:
  Stream();

  CUstream handle() const { return handle_; }

 private:
  CUstream handle_ = nullptr;
  std::shared_ptr<Resource> resource_;
};

// A mark behind the work that a stream has queued so far. Destroying it waits for nothing.
class Event {
 public:
  explicit Event(CUstream stream);

  // Also true after an error, since then the work will never run.
  bool has_passed() const;

  // Makes the stream's later work wait for the mark. The host does not wait.
  void hold_back(CUstream stream) const;

 private:
  struct Destroy {
    void operator()(CUevent event) const { driver().EventDestroy(event); }
  };

  std::unique_ptr<CUevent_st, Destroy> handle_;
};

// Throws std::invalid_argument if the stream is being captured.
void synchronize(CUstream stream);

// Makes later work on `consumer` wait for what `producer` has queued. The host does not wait.
// A special stream as the producer is that of `producer_context`, or else of the current one.
void order_after(CUstream consumer, CUstream producer, CUcontext producer_context = nullptr);

}  // namespace kernlaunch
