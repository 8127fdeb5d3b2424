#pragma once

#include <cstring>

#include "signature/readers.h"

namespace kernlaunch {

// A stretch of a binary image, which knows where in that image it lies.
struct Bytes {
  std::string_view data;
  const char* format;
  std::uint64_t origin = 0;

  Bytes slice(std::uint64_t offset, std::uint64_t size, const char* what) const {
    if (offset > data.size() || size > data.size() - offset) {
      fail(offset, concat(what, " needs ", size, " bytes, and only ",
                          data.size() - std::min<std::uint64_t>(offset, data.size()),
                          " are left. Is the file truncated?"));
    }
    return {data.substr(offset, size), format, origin + offset};
  }

  template <typename T>
  T read(std::uint64_t offset, const char* what) const {
    T value;
    slice(offset, sizeof value, what).data.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  [[noreturn]] void fail(std::uint64_t offset, const std::string& message) const {
    reject(format, " byte ", origin + offset, ": ", message);
  }
};

}  // namespace kernlaunch
