#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory_resource>
#include <type_traits>

#include "launcher/thread_instance.h"

namespace kernlaunch {

// Uninitialised storage that belongs to one call. Up to `Inline` items live on the stack. More come
// from the thread's pool, which keeps what it is given back, so that a warm call does not allocate
// either way.
template <typename T, std::size_t Inline, std::size_t Align = alignof(T)>
class StackBuffer {
  static_assert(std::is_trivial_v<T>);

 public:
  StackBuffer() = default;
  explicit StackBuffer(std::size_t capacity) { reserve(capacity, 0); }
  StackBuffer(const StackBuffer&) = delete;
  StackBuffer& operator=(const StackBuffer&) = delete;
  ~StackBuffer() {
    if (data_ != inline_) release();
  }

  // Makes room for `capacity` items, and keeps the first `used`.
  void reserve(std::size_t capacity, std::size_t used) {
    if (capacity > capacity_) grow(capacity, used);
  }

  T* data() { return data_; }
  const T* data() const { return data_; }
  T& operator[](std::size_t index) { return data_[index]; }

 private:
  static constexpr std::size_t kItem = sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  struct Pool : std::pmr::unsynchronized_pool_resource {
    Pool()
        : unsynchronized_pool_resource(
              {.max_blocks_per_chunk = 4, .largest_required_pool_block = 1 << 20}) {}
  };

  static Pool& pool() { return thread_instance<Pool>(); }

  [[gnu::noinline]] void grow(std::size_t capacity, std::size_t used) {
    // The pool aligns a block only as far as its size is a power of two.
    capacity = std::bit_ceil(capacity);
    auto* larger = static_cast<T*>(pool().allocate(capacity * kItem, Align));
    std::copy_n(data_, used, larger);
    if (data_ != inline_) release();
    data_ = larger;
    capacity_ = capacity;
  }

  [[gnu::noinline]] void release() { pool().deallocate(data_, capacity_ * kItem, Align); }

  T* data_ = inline_;
  std::size_t capacity_ = Inline;
  alignas(Align) T inline_[Inline];
};

}  // namespace kernlaunch
