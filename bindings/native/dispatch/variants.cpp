#include "bindings/native/dispatch/variants.h"

#include "bindings/native/triton/launcher_object.h"

namespace kernlaunch {
namespace {

// The items of an entry of device_caches.
enum EntryItem { kKernelCache, kKeyMemo, kTarget, kBackend, kBinder, kEntrySize };

NamedArguments name_in_order(const nb::tuple& names) {
  return {Call{nullptr, names.size(), nullptr}, items_of(names.ptr())};
}

bool is_small_int_triple(PyObject* object) {
  std::int64_t unused = 0;
  return object && PyTuple_CheckExact(object) && PyTuple_GET_SIZE(object) == 3 &&
         std::ranges::all_of(items_of(object),
                             [&](auto* item) { return read_small_int(item, unused); });
}

}  // namespace

PyObject* watch_device_entry(Snapshot& snapshot, nb::handle owner, nb::handle device) {
  PyObject* caches = snapshot.watch_object(owner).get(names.device_caches);
  if (!caches || !PyDict_Check(caches)) return nullptr;
  snapshot.watch_dict(caches);
  PyObject* entry = lookup(caches, device.ptr());
  return entry && PyTuple_CheckExact(entry) && PyTuple_GET_SIZE(entry) == kEntrySize ? entry
                                                                                     : nullptr;
}

Launchable Launchable::watch(Snapshot& snapshot, PyObject* kernel) {
  const WatchedObject watched = snapshot.watch_object(kernel);
  PyObject* run = watched.get(names._run);
  PyObject* function = watched.get(names.function);
  PyObject* packed = watched.get(names.packed_metadata);
  if (!run || !function || !PyLong_CheckExact(function) || !is_small_int_triple(packed) ||
      !watched.resolves_to(names.run, world.run_property) ||
      !watched.resolves_to(names.launch_metadata, world.launch_metadata)) {
    return {kernel};
  }
  const TritonLauncher* launcher = watch_launcher(snapshot, run);
  if (!launcher || launcher->options_for(packed) != launcher->plan().options()) return {kernel};
  return {kernel, run, launcher, read_handle<CUfunction>(function)};
}

VariantTable::VariantTable(int device, nb::handle entry, nb::handle description)
    : parameters(description),
      named(name_in_order(parameters.names)),
      backend(entry[+kBackend]),
      device_(nb::int_(device)),
      binder_(entry[+kBinder]) {}

Shared<Binding> VariantTable::learn_binding(const Call& call) {
  auto binding = Binding::make(parameters, call);
  if (!binding) return nullptr;
  binding->options_id = ids.of(nb::repr(binding->option_names));
  return bindings_.add(call, binding);
}

Variant VariantTable::ask_binder(const Call& call, nb::handle keywords, nb::handle owner) const {
  const nb::object bound =
      own(PyObject_Call(binder_.ptr(), call.positional_tuple().ptr(), keywords.ptr()));
  Snapshot unused;
  const nb::handle entry = watch_device_entry(unused, owner, device_);
  Variant variant;
  variant.triton_key = world.our_compute_cache_key(
      entry ? nb::object(entry[+kKeyMemo]) : nb::dict(), bound[1], bound[2]);
  nb::list types;
  for (const nb::handle specialisation : nb::object(bound[1])) types.append(specialisation[0]);
  variant.types = nb::tuple(types);
  return variant;
}

Variant& VariantTable::add(std::string_view key, Variant&& variant) {
  return variants_.try_emplace(std::string(key), std::move(variant)).first->second;
}

bool VariantTable::resolve(Variant& variant, nb::handle owner) const {
  Snapshot snapshot;
  PyObject* entry = watch_device_entry(snapshot, owner, device_);
  if (!entry || PyTuple_GET_ITEM(entry, kBinder) != binder_.ptr()) return false;

  Fallback verdict = Fallback::Patched;
  Launchable target;
  if (PyObject* cache = PyTuple_GET_ITEM(entry, kKernelCache); PyDict_CheckExact(cache)) {
    snapshot.watch_dict(cache);
    PyObject* kernel = lookup(cache, variant.triton_key.ptr());
    if (!kernel || kernel == Py_None) {
      verdict = Fallback::Compile;
    } else if (!PyObject_TypeCheck(kernel, as_type(world.compiled_class))) {
      verdict = Fallback::AsyncCompile;
    } else {
      verdict = Fallback::None;
      target = Launchable::watch(snapshot, kernel);
    }
  }
  const nb::object launcher = nb::borrow(target.launcher_object);
  const bool takes_words =
      launcher && target.launcher->takes_words(variant.types, variant.word_count);
  snapshot.seal();
  variant.snapshot = std::move(snapshot);
  variant.verdict = verdict;
  variant.target = target;
  variant.takes_words = takes_words;
  return true;
}

void VariantTable::traverse(const Visitor& visit) const {
  for (const nb::handle object :
       {nb::handle(parameters.defaults), nb::handle(backend), ids.table(), nb::handle(binder_)}) {
    visit(object);
  }
}

}  // namespace kernlaunch
