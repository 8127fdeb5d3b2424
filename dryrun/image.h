// What the driver learns from a module image. These readers share nothing with the launcher's, so
// that they can check it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dryrun/trace.h"

namespace dryrun {

struct KernelInfo {
  std::vector<std::size_t> param_sizes;
  std::vector<std::size_t> param_offsets;  // empty for PTX, which is not assembled here
  bool grid_counts_clusters = false;
  Dim3 required_block{};  // zeros where the image does not say
  Dim3 required_cluster{};
  unsigned max_threads = 1024;
  int registers = 32;
  int static_shared = 0;
  int local_bytes = 0;
};

struct Image {
  std::uint64_t hash;
  bool prints;  // whether any of its code calls printf
  std::map<std::string, KernelInfo> kernels{};

  explicit Image(std::string_view bytes)
      : hash(std::hash<std::string_view>()(bytes)),
        prints(bytes.find("vprintf") != std::string_view::npos) {}
};

// All throw Failure for an image that is broken, or that this architecture cannot run.
Image read_cubin(const char* data, int architecture);
std::string choose_from_fatbin(const char* data, int architecture);
Image read_ptx(std::string_view text, int architecture);

}  // namespace dryrun
