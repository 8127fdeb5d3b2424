#include "bindings/native/dispatch/variants.h"

namespace kernlaunch {
namespace {

// The items of an entry of device_caches.
enum EntryItem { kKernelCache, kKeyMemo, kTarget, kBackend, kBinder, kEntrySize };

}  // namespace

nb::object watch_device_entry(Snapshot& snapshot, nb::handle owner, nb::handle device) {
  const nb::object caches = snapshot.watch_object(owner).get(names.device_caches);
  if (!caches || !PyDict_Check(caches.ptr())) return {};
  snapshot.watch_dict(caches);
  nb::object entry = lookup(caches, device.ptr());
  if (!entry || !PyTuple_CheckExact(entry.ptr()) || nb::len(entry) != kEntrySize) return {};
  return entry;
}

VariantTable::VariantTable(int device, nb::handle entry, nb::handle description)
    : parameters(description),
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
  const nb::object entry = watch_device_entry(unused, owner, device_);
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

const NamedArguments& VariantTable::name_arguments(Variant& variant, Objects values) const {
  const Objects known = items_of(parameters.names.ptr());
  NamedArguments named({values.data(), known.size(), nullptr}, known);
  // Making it may have run a finaliser, and let another thread get here first.
  return variant.named ? *variant.named : variant.named.emplace(std::move(named));
}

std::optional<Fallback> VariantTable::resolve(Variant& variant, nb::handle owner,
                                              Launchable& target) const {
  Snapshot snapshot;
  const nb::object entry = watch_device_entry(snapshot, owner, device_);
  if (!entry || !binder_.is(PyTuple_GET_ITEM(entry.ptr(), kBinder))) return std::nullopt;

  PyObject* cache = PyTuple_GET_ITEM(entry.ptr(), kKernelCache);
  if (!PyDict_CheckExact(cache)) return Fallback::Patched;
  snapshot.watch_dict(cache);
  const nb::object kernel = lookup(cache, variant.triton_key.ptr());
  if (!kernel || kernel.is_none()) return Fallback::Compile;
  if (!PyObject_TypeCheck(kernel.ptr(), as_type(world.compiled_class))) {
    return Fallback::AsyncCompile;
  }
  target = Launchable::watch(snapshot, kernel);
  target.takes_words =
      target.launcher && target.launcher->takes_words(variant.types, variant.word_count);
  variant.kernel = {std::move(snapshot), target};
  return Fallback::None;
}

void VariantTable::traverse(const Visitor& visit) const {
  for (const nb::handle object :
       {nb::handle(parameters.defaults), nb::handle(backend), ids.table(), nb::handle(binder_)}) {
    visit(object);
  }
}

}  // namespace kernlaunch
