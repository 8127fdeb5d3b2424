#include "launcher/kernel.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "launcher/device.h"
#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kMaxBlockZ = 64;
constexpr unsigned kMaxCluster = 16;

template <typename... Parts>
[[noreturn, gnu::cold]] void refuse(Parts... parts) {
  throw std::invalid_argument(concat(std::move(parts)...));
}

// Which entry of a fatbin runs depends on the device, and one signature has to serve them all.
void require_one_signature(const Image& image, const Kernels& kernels, unsigned architecture) {
  std::set<unsigned> others;
  for (int device = 0; device < device_count(); ++device) others.insert(architecture_of(device));
  others.erase(architecture);
  for (const unsigned other : others) {
    Kernels theirs;
    try {
      theirs = read_kernels(image, other);
    } catch (const ImageError&) {
      continue;  // The driver will refuse to launch there.
    }
    for (const auto& [name, signature] : theirs) {
      const auto ours = kernels.find(name);
      if (ours != kernels.end() && !same_sizes(ours->second, signature)) {
        throw ImageError(concat("'", name, "' has different parameters on sm_", architecture,
                                " and on sm_", other, ", and this machine has both"));
      }
    }
  }
}

Dim3 settle(const char* what, const Dim3& asked, const std::optional<Dim3>& required) {
  if (asked == Dim3{}) return required.value_or(asked);
  if (required && asked != *required) {
    refuse("the ", what, " is ", to_string(asked), ", and the kernel requires ",
           to_string(*required));
  }
  return asked;
}

// False for a zero, and for sizes whose product would overflow.
bool within(const Dim3& dims, std::uint64_t most) {
  return std::ranges::all_of(dims, [&](auto size) { return size >= 1 && size <= most; }) &&
         volume(dims) <= most;
}

void check_grid(const Dim3& cluster, const Grid& grid) {
  if (grid.x % cluster[0] || grid.y % cluster[1] || grid.z % cluster[2]) {
    refuse("the grid counts blocks, and (", grid.x, ", ", grid.y, ", ", grid.z,
           ") is not a whole number of clusters of ", to_string(cluster));
  }
}

}  // namespace

Library::Library(std::string_view bytes, std::string_view source) : device_(required_device()) {
  const Image image = identify(bytes);
  if (image.format == Format::LlvmIr) {
    throw ImageError("LLVM IR can be inspected, and not loaded: compile it to PTX first");
  }
  kernels_ = read_kernels(image, architecture_of(device_));
  if (image.format == Format::Fatbin)
    require_one_signature(image, kernels_, architecture_of(device_));
  for (const auto& [name, described] :
       source.empty() ? Kernels{} : read_kernels(identify(source))) {
    if (const auto own = kernels_.find(name); own != kernels_.end())
      add_kinds(own->second, described);
  }

  resource_ = std::make_shared<Resource>(
      [handles = handles_, log = log_] {
        for (CUlibrary handle : *handles) driver().LibraryUnload(handle);
      },
      bytes.size());
  if (const auto containers = containers_of(image); containers.size() > 1) {
    load_containers(containers);
  } else {
    load(image.bytes);
  }
}

CUlibrary Library::load(std::string_view bytes) {
  const std::string terminated(bytes);  // PTX needs the NUL, and binaries the alignment.
  CUlibrary handle = nullptr;
  if (const CUresult result = driver().LibraryLoadData(&handle, terminated.c_str(),
                                                       log_->options.data(), log_->values.data(),
                                                       log_->options.size(), nullptr, nullptr, 0)) {
    explain_failure(result, "loading the image");
  }
  return handles_->emplace_back(handle);
}

void Library::load_containers(const std::vector<std::string_view>& containers) {
  for (const std::string_view container : containers) {
    Kernels inside;
    try {
      inside = read_kernels(identify(container), architecture_of(device_));
    } catch (const ImageError&) {
      continue;  // The whole image has been read, so this one just has nothing for the device.
    }
    CUlibrary handle = load(container);
    for (const auto& [name, signature] : inside) handle_of_.emplace(name, handle);
  }
}

void Library::explain_failure(CUresult result, const std::string& doing) const {
  const std::string_view log = log_->text.data();
  throw_driver_error(
      result, concat(doing, " on sm_", architecture_of(device_), log.empty() ? "" : ":\n", log));
}

Kernel::Kernel(std::shared_ptr<const Library> library, std::string_view name)
    : library_(std::move(library)), entry_(find_kernel(library_->kernels(), name)) {
  const int device = ensure_context(library_->device_);
  int static_shared = 0;
  const auto own = library_->handle_of_.find(this->name());
  CUlibrary holder = own == library_->handle_of_.end() ? library_->handles_->at(0) : own->second;
  CUresult result = driver().LibraryGetKernel(&handle_, holder, this->name().c_str());
  if (result == CUDA_SUCCESS) {
    result = driver().KernelGetAttribute(&static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                         handle_, device);
  }
  if (result != CUDA_SUCCESS) library_->explain_failure(result, "loading " + this->name());
  default_shared_limit_ = std::max(0, kDefaultSharedLimit - static_shared);
  check_against_driver();
}

// The driver copies as many bytes as it believes each parameter has, so it gets the last word.
void Kernel::check_against_driver() const {
  if (!driver().KernelGetParamInfo) return;
  const std::vector<Param>& params = signature().params;
  for (std::size_t i = 0; i <= params.size(); ++i) {
    std::size_t offset = 0;
    std::size_t size = 0;
    const CUresult result = driver().KernelGetParamInfo(handle_, i, &offset, &size);
    if (result != CUDA_ERROR_INVALID_VALUE) check(result, "reading a kernel's parameters");
    const std::size_t theirs = result == CUDA_SUCCESS ? size : 0;
    const std::size_t ours = i < params.size() ? params[i].size : 0;
    if (theirs != ours) {
      throw ImageError(concat(name(), ": parameter ", i, " has ", ours,
                              " bytes as kernlaunch reads the image, and ", theirs,
                              " as the driver does"));
    }
  }
}

LaunchPlan Kernel::plan(LaunchOptions asked) const {
  const Bounds& bounds = signature().bounds;
  const Dim3 block = asked.block = settle("block", asked.block, bounds.required_block);
  if (block == Dim3{}) refuse("give a block: the image does not say which it needs");
  const unsigned most = std::min(kMaxThreads, bounds.max_threads.value_or(kMaxThreads));
  if (!within(block, most) || block[2] > kMaxBlockZ) {
    refuse("the block is ", to_string(block), ", and the kernel allows 1 to ", most,
           " threads, at most ", kMaxBlockZ, " of them along z");
  }

  const Dim3 cluster = settle("cluster", asked.cluster, bounds.required_cluster);
  if (cluster == Dim3{} && bounds.needs_cluster) refuse("the kernel has to be given a cluster");
  const unsigned most_blocks =
      std::min(kMaxCluster, bounds.max_cluster_blocks.value_or(kMaxCluster));
  if (cluster != Dim3{} && !within(cluster, most_blocks)) {
    refuse("the cluster is ", to_string(cluster), ", and the kernel allows 1 to ", most_blocks,
           " blocks");
  }
  // The driver itself turns such a kernel's grid into blocks.
  asked.cluster = bounds.grid_counts_clusters ? Dim3{} : cluster;
  return LaunchPlan(asked);
}

void Kernel::raise_limits(const LaunchOptions& options, CUstream stream) const {
  const int device =
      is_special(stream) ? ensure_context(library_->device_) : StreamContext::of(stream).device;
  const auto raise = [&](std::atomic<std::uint64_t>& raised, CUfunction_attribute limit,
                         auto value) {
    const std::uint64_t bit = device < 64 ? std::uint64_t{1} << device : 0;
    if (raised.load(std::memory_order_acquire) & bit) return;
    check(driver().KernelSetAttribute(limit, value(), handle_, device),
          "raising one of its limits");
    raised.fetch_or(bit, std::memory_order_release);
  };
  if (options.shared_bytes > default_shared_limit_) {
    raise(shared_raised_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, [&] {
      return device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
             (kDefaultSharedLimit - static_cast<int>(default_shared_limit_));
    });
  }
  if (needs_large_clusters(options)) {
    raise(clusters_raised_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, [] { return 1; });
  }
}

bool Kernel::needs_large_clusters(const LaunchOptions& options) const {
  return volume(signature().bounds.required_cluster.value_or(options.cluster)) >
         kMaxPortableCluster;
}

LaunchRequest Kernel::request(const LaunchPlan& plan, const FrameLayout& layout, Word* frame,
                              const Grid& grid, CUstream stream, const Capture& capture) const {
  const LaunchOptions& options = plan.options();
  if (options.cluster[0]) check_grid(options.cluster, grid);
  if (options.shared_bytes > default_shared_limit_ || needs_large_clusters(options)) [[unlikely]] {
    raise_limits(options, stream);
  }
  return {reinterpret_cast<CUfunction>(handle_),
          plan,
          layout,
          frame,
          grid,
          stream,
          capture,
          library_->resource_.get()};
}

}  // namespace kernlaunch
