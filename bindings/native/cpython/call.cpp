#include "bindings/native/cpython/call.h"

#include <pthread.h>

namespace kernlaunch {
namespace {

struct AddressRange {
  std::uintptr_t start = 0;
  std::size_t size = ~std::size_t{0};
};

// The last quarter of the thread's stack. Everything, if its bounds are unknown.
AddressRange stack_reserve() {
  constexpr std::size_t kMost = 256 << 20;  // of a stack that has no limit
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  const std::size_t usable = std::min(size, kMost);
  return {reinterpret_cast<std::uintptr_t>(lowest) + size - usable, usable / 4};
}

}  // namespace

void Nesting::require_stack() {
  static thread_local const AddressRange reserve = stack_reserve();
  if (reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - reserve.start < reserve.size) {
    refuse(PyExc_RecursionError, "Triton kernel calls are nested too deeply");
  }
}

nb::tuple Call::positional_tuple() const {
  return nb::borrow<nb::tuple>(tuple_of({args, positional}));
}

nb::dict Call::keyword_dict() const {
  nb::dict dict;
  for (std::size_t i = positional; PyObject* name : names())
    dict[nb::handle(name)] = nb::handle(args[i++]);
  return dict;
}

nb::object Call::with_leading(vectorcallfunc invoke, PyObject* callee,
                              std::initializer_list<nb::handle> leading) const {
  const Objects rest = values();
  ObjectBuffer all(leading.size() + rest.size());
  PyObject** next = all.data();
  for (const nb::handle object : leading) *next++ = object.ptr();
  std::ranges::copy(rest, next);
  return own(invoke(callee, all.data(), leading.size() + positional, keywords));
}

std::ptrdiff_t index_of(Objects names, PyObject* name) {
  const auto found = std::ranges::find_if(names, [&](PyObject* other) {
    return other == name ||
           (PyUnicode_Check(other) && PyUnicode_Check(name) && PyUnicode_Compare(other, name) == 0);
  });
  return found == names.end() ? -1 : found - names.begin();
}

nb::tuple merge_names(Objects first, Objects more) {
  std::vector<PyObject*> merged(first.begin(), first.end());
  for (PyObject* name : more) {
    if (index_of(merged, name) < 0) merged.push_back(name);
  }
  return nb::borrow<nb::tuple>(tuple_of(merged));
}

}  // namespace kernlaunch
