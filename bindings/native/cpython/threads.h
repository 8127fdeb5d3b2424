// What stands in for the GIL on free-threaded CPython. With a GIL, all of it compiles to nothing.
#pragma once

#include <Python.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

namespace kernlaunch {

#ifdef Py_GIL_DISABLED

inline constexpr bool kFreeThreaded = true;

// One thread's caches. They hold Python references, which a thread that is ending can no longer
// release, so they pass whole to the next thread that needs some.
struct ThreadCaches {
  static ThreadCaches& current() { return held ? *held : claim(); }
  [[gnu::noinline]] static ThreadCaches& claim();

  static inline thread_local ThreadCaches* held = nullptr;
  static inline std::size_t slot_count = 0;  // final once the module has loaded

  std::size_t number = 0;
  ThreadCaches* next = nullptr;
  std::atomic<bool> taken{true};
  std::vector<void*> slots = std::vector<void*>(slot_count);
};

template <typename T>
inline const std::size_t cache_slot = ThreadCaches::slot_count++;

inline std::size_t thread_index() { return ThreadCaches::current().number; }

// The T that the caller may use with no lock: its thread's own, or with a GIL the only one. It is
// never destroyed.
template <typename T>
T& gil_or_thread_local() {
  void*& slot = ThreadCaches::current().slots[cache_slot<T>];
  if (!slot) [[unlikely]] {
    slot = new T();
  }
  return *static_cast<T*>(slot);
}

// Lets any thread take a reference to the object without a lock.
inline void share_between_threads(PyObject* object) { PyUnstable_EnableTryIncRef(object); }

// Takes such a reference. False if another thread has just freed the object.
inline bool try_incref(PyObject* object) { return PyUnstable_TryIncRef(object); }

// No Python may run while one is held. That also keeps it free across os.fork().
using Mutex = std::mutex;

template <typename T>
T load(const T& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

inline void increment(std::uint64_t& count, std::uint64_t more = 1) {
  __atomic_fetch_add(&count, more, __ATOMIC_RELEASE);
}

#else

inline constexpr bool kFreeThreaded = false;

inline std::size_t thread_index() { return 0; }

// Never destroyed: it may hold references, and Python is gone by then.
template <typename T>
union Immortal {
  Immortal() : value() {}
  ~Immortal() {}
  T value;
};

template <typename T>
inline Immortal<T> shared_under_gil;

template <typename T>
T& gil_or_thread_local() {
  return shared_under_gil<T>.value;
}

inline void share_between_threads(PyObject*) {}

inline bool try_incref(PyObject* object) {
  Py_INCREF(object);
  return true;
}

struct Mutex {
  void lock() {}
  void unlock() {}
};

template <typename T>
T load(const T& word) {
  return word;
}

inline void increment(std::uint64_t& count, std::uint64_t more = 1) { count += more; }

#endif

}  // namespace kernlaunch
