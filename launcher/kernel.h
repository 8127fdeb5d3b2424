// Kernels loaded from any image, with their signatures, and launches that are checked against them.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "launcher/submit.h"
#include "signature/image.h"

namespace kernlaunch {

// An image loaded as a CUDA library, which belongs to no context: each launch runs in that of its
// stream, so one library serves every device and every green context.
class Library {
 public:
  // Needs a current context. Throws ImageError or DriverError.
  // `source` may be the PTX that a cubin was assembled from, which says more about kinds.
  explicit Library(std::string_view bytes, std::string_view source = {});

  const Kernels& kernels() const { return kernels_; }

 private:
  friend class Kernel;

  // The driver may compile PTX at first use, and only then write the log and its length here.
  struct JitLog {
    std::array<char, 8192> text{};
    std::array<CUjit_option, 2> options{CU_JIT_ERROR_LOG_BUFFER,
                                        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    std::array<void*, 2> values{text.data(), reinterpret_cast<void*>(text.size() - 1)};
  };

  CUlibrary load(std::string_view bytes);
  void load_containers(const std::vector<std::string_view>& containers);
  [[noreturn]] void explain_failure(CUresult result, const std::string& doing) const;

  Kernels kernels_;
  // The driver loads only the first container of a fatbin, so each is a library of its own.
  std::shared_ptr<std::vector<CUlibrary>> handles_ = std::make_shared<std::vector<CUlibrary>>();
  std::map<std::string, CUlibrary, std::less<>> handle_of_;  // by kernel, where there are several
  int device_;
  std::shared_ptr<JitLog> log_ = std::make_shared<JitLog>();
  std::shared_ptr<Resource> resource_;
};

class Kernel {
 public:
  // `name` is as for find_kernel().
  Kernel(std::shared_ptr<const Library> library, std::string_view name);

  const std::string& name() const { return entry_->first; }
  const Signature& signature() const { return entry_->second; }

  // `asked` with the block and cluster that the kernel requires in place of zeros.
  // Throws std::invalid_argument if it breaks the kernel's bounds.
  LaunchPlan plan(LaunchOptions asked) const;

  // Checks the grid, and raises the kernel's limits as far as the plan needs, which may block.
  // `plan` must be one of this kernel's, and `layout` have its parameters' sizes.
  LaunchRequest request(const LaunchPlan& plan, const FrameLayout& layout, Word* frame,
                        const Grid& grid, CUstream stream, const Capture& capture) const;

  // The device that was current when its library was loaded.
  int home_device() const { return library_->device_; }

 private:
  void check_against_driver() const;
  bool needs_large_clusters(const LaunchOptions& options) const;
  void raise_limits(const LaunchOptions& options, CUstream stream) const;

  std::shared_ptr<const Library> library_;
  Kernels::const_iterator entry_;
  CUkernel handle_ = nullptr;
  unsigned default_shared_limit_ = 0;
  // A bit for each device on which the limit has been raised.
  mutable std::atomic<std::uint64_t> shared_raised_{0};
  mutable std::atomic<std::uint64_t> clusters_raised_{0};
};

}  // namespace kernlaunch
