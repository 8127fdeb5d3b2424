#include "bindings/native/triton/jit/subscript.h"

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/hash.h"

namespace kernlaunch {

nb::object keywords_with_grid(const Call& call) {
  // The same tuple each time lets the layers below find their plans by identity.
  struct Cache : std::array<nb::object, 256> {};
  Cache& cache = gil_or_thread_local<Cache>();
  const Objects given = call.names();
  std::uintptr_t hash = 0;
  for (PyObject* name : given) hash = hash * 31 + reinterpret_cast<std::uintptr_t>(name);
  nb::object& entry = entry_for(cache, hash);
  if (entry && same_objects(items_of(entry.ptr()).subspan(2), given)) {
    return entry;
  }

  const std::array added{names.grid, names.warmup};
  nb::object extended = merge_names(added, given);
  if (nb::len(extended) != given.size() + added.size()) {
    refuse(PyExc_TypeError, "kernel[grid](...) got multiple values for 'grid' or 'warmup'");
  }
  return entry = std::move(extended);
}

}  // namespace kernlaunch
