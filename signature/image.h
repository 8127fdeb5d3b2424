// The kernels in a compiled image. Needs no GPU and no driver.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "signature/signature.h"

namespace kernlaunch {

// An image that is truncated, corrupt, too large or of no known format. The message says where.
class ImageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr std::uint64_t kMaxImageBytes = std::uint64_t{2} << 30;
inline constexpr std::uint64_t kMaxEntryBytes = std::uint64_t{1} << 30;      // once decompressed
inline constexpr std::uint64_t kMaxExpandedBytes = std::uint64_t{16} << 30;  // all of a fatbin's

enum class Format { Ptx, Cubin, Fatbin, LlvmIr };

using Kernels = std::map<std::string, Signature, std::less<>>;

struct Image {
  Format format;
  std::string_view bytes;  // without a text's byte order mark or trailing NULs
};

Image identify(std::string_view bytes);

// The containers of a fatbin, which may have several in a row. For any other format, the image.
std::vector<std::string_view> containers_of(const Image& image);

// A fatbin holds each kernel several times. With an architecture, such as 90, only the entries that
// the driver would choose from each container are read. Without one all are, and what they disagree
// on is left out.
Kernels read_kernels(const Image& image, std::optional<unsigned> architecture = std::nullopt);

// The kernel that `name` means: its own name, or its C++ name with or without parameters.
// Throws std::out_of_range, with the candidates, if there is not exactly one.
Kernels::const_iterator find_kernel(const Kernels& kernels, std::string_view name);

}  // namespace kernlaunch
