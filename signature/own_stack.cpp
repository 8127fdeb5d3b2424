#include "signature/own_stack.h"

#include <pthread.h>

#include <future>
#include <new>

namespace kernlaunch {

void run_on_own_stack(std::size_t bytes, const std::function<void()>& body) {
  using Task = std::packaged_task<void()>;
  Task task(body);
  std::future<void> outcome = task.get_future();
  const auto run = [](void* given) -> void* {
    (*static_cast<Task*>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, &task);
  pthread_attr_destroy(&attributes);
  if (error) throw std::bad_alloc();
  pthread_join(thread, nullptr);
  outcome.get();
}

}  // namespace kernlaunch
