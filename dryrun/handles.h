#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "dryrun/call.h"

namespace dryrun {

// Objects behind opaque handles. Handles count up, so runs repeat and a stale one is always caught.
template <typename Handle, typename Object, std::uintptr_t kFirst = 0x10000000>
class Handles {
 public:
  static Handle add(Object object) {
    auto& self = immortal<Handles>();
    const auto handle = reinterpret_cast<Handle>(self.next_ += kStep);
    self.objects_.emplace(handle, std::move(object));
    return handle;
  }

  static bool contains(Handle handle) { return immortal<Handles>().objects_.contains(handle); }

  static Object& get(Handle handle, CUresult if_unknown = CUDA_ERROR_INVALID_HANDLE) {
    require(contains(handle), if_unknown);
    return immortal<Handles>().objects_.at(handle);
  }

  static void remove(Handle handle, CUresult if_unknown = CUDA_ERROR_INVALID_HANDLE) {
    require(!immortal<Handles>().objects_.extract(handle).empty(), if_unknown);
  }

 private:
  static constexpr std::uintptr_t kStep = 16;  // torch keeps flags in a stream's low bits

  std::uintptr_t next_ = kFirst;
  std::map<Handle, Object> objects_;
};

}  // namespace dryrun
