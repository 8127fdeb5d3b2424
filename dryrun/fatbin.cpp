#include <lz4.h>
#include <zstd.h>

#include <cstring>

#include "dryrun/call.h"
#include "dryrun/image.h"

namespace dryrun {
namespace {

template <typename T>
T at(const char* data, std::size_t offset) {
  T value;
  std::memcpy(&value, data + offset, sizeof value);
  return value;
}

// Any cubin that fits beats any PTX, and the newer beats the older. 0 for one that does not fit.
int merit(const char* entry, int architecture) {
  const auto kind = at<std::uint16_t>(entry, 0);
  const int own = at<int>(entry, 28);
  const auto flags = at<std::uint64_t>(entry, 40);
  const bool same_family = own / 10 == architecture / 10;
  if (own > architecture || ((flags & 0x100000) && own != architecture)) return 0;
  if (kind == 2) return same_family ? 1000 + own : 0;
  return kind == 1 && (same_family || !(flags & 0x200000)) ? own : 0;
}

}  // namespace

std::string choose_from_fatbin(const char* data, int architecture) {
  const char* entry = data + at<std::uint16_t>(data, 6);
  const char* best = nullptr;
  for (const char* end = entry + at<std::uint64_t>(data, 8); entry < end;
       entry += at<std::uint32_t>(entry, 4) + at<std::uint64_t>(entry, 8)) {
    if (merit(entry, architecture) > (best ? merit(best, architecture) : 0)) best = entry;
  }
  if (!best) throw Failure{CUDA_ERROR_NO_BINARY_FOR_GPU};

  const char* payload = best + at<std::uint32_t>(best, 4);
  const auto flags = at<std::uint64_t>(best, 40);
  if (!(flags & 0xa000)) return {payload, at<std::uint64_t>(best, 8)};
  std::string plain(at<std::uint64_t>(best, 56), '\0');
  const int packed = at<int>(best, 16);
  const std::size_t size =
      flags & 0x8000
          ? ZSTD_decompress(plain.data(), plain.size(), payload, packed)
          : LZ4_decompress_safe(payload, plain.data(), packed, static_cast<int>(plain.size()));
  require(size == plain.size(), CUDA_ERROR_INVALID_IMAGE);
  return plain;
}

}  // namespace dryrun
