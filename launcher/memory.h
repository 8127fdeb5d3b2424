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

  // Both follow the stream's earlier work, and return when the copy is done.
  // They throw std::invalid_argument for a range that is not inside the allocation.
  void write(std::size_t offset, const void* from, std::size_t size, CUstream stream) const;
  void read(std::size_t offset, void* to, std::size_t size, CUstream stream) const;

 private:
  void check_range(std::size_t offset, std::size_t size) const;

  CUdeviceptr address_ = 0;
  std::size_t size_;
  int device_;
  std::shared_ptr<Resource> resource_;
};

// Runs alongside the null stream. The driver lets queued work finish after it is destroyed.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  CUstream handle() const { return handle_; }

 private:
  CUcontext context_;
  CUstream handle_ = nullptr;
};

void synchronize(CUstream stream);

// Makes later work on `consumer` wait for what `producer` has queued. The host does not wait.
void order_after(CUstream consumer, CUstream producer);

}  // namespace kernlaunch
