#pragma once

#include <pthread.h>

namespace kernlaunch {

// The calling thread's T, destroyed when the thread ends. Unlike a thread_local object, it can
// still be used by atexit handlers and by the destructors of statics and of other thread_locals.
template <typename T>
T& thread_instance() {
  static thread_local T* instance = nullptr;
  if (!instance) [[unlikely]] {
    static const pthread_key_t key = [] {
      pthread_key_t created{};
      pthread_key_create(&created, [](void* ended) {
        instance = nullptr;
        delete static_cast<T*>(ended);
      });
      return created;
    }();
    instance = new T();
    pthread_setspecific(key, instance);
  }
  return *instance;
}

}  // namespace kernlaunch
