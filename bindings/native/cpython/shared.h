// Shared ownership of a C++ object by a Python reference count. std::shared_ptr's count is atomic,
// which would show in the time of a launch.
#pragma once

#include <memory>

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

template <typename T>
struct Shared {
  T* get() const { return value; }
  T* operator->() const { return value; }
  T& operator*() const { return *value; }
  explicit operator bool() const { return owner.is_valid(); }

  nb::object owner{};
  T* value = nullptr;
};

template <typename T, typename... Args>
Shared<T> share(Args&&... args) {
  auto made = std::make_unique<T>(std::forward<Args>(args)...);
  nb::capsule owner(made.get(), [](void* value) noexcept { delete static_cast<T*>(value); });
  return {std::move(owner), made.release()};
}

}  // namespace kernlaunch
