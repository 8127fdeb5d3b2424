#include "bindings/native/triton/jit/variants.h"

namespace kernlaunch {

VariantTable::VariantTable(nb::handle kernel, int device, const DeviceCaches& caches,
                           nb::handle description)
    : parameters(description),
      context{kernel, nb::int_(device), nb::borrow(caches.backend), {}},
      binder_(nb::borrow(caches.binder)) {}

Shared<Binding> VariantTable::learn_binding(const Call& call) {
  auto binding = Binding::make(parameters, call);
  if (!binding) return {};
  binding->options_id = id_in(context.ids, nb::repr(binding->option_names));
  return bindings_.add(call, binding);
}

bool VariantTable::mirrors(const DeviceCaches& caches) const {
  // Emptying the memo renumbers its constants, and leaves variants here that nothing can match.
  constexpr std::size_t kSlack = 1024;
  return caches && binder_.is(caches.binder) &&
         variants_.size() < 2 * nb::len(caches.key_memo) + kSlack;
}

TritonKey VariantTable::ask_binder(const Call& call, nb::handle keywords,
                                   const DeviceCaches& caches) const {
  const nb::object bound =
      own(PyObject_Call(binder_.ptr(), call.positional_tuple().ptr(), keywords.ptr()));
  nb::list types;
  for (const nb::handle specialisation : nb::object(bound[1])) types.append(specialisation[0]);
  return {triton_state.our_compute_cache_key(caches.key_memo, bound[1], bound[2]),
          nb::tuple(types)};
}

Variant& VariantTable::find_or_add(std::string_view key) { return variants_[std::string(key)]; }

const NamedArguments& VariantTable::name_arguments(Variant& variant, Objects values) const {
  const Objects known = items_of(parameters.names.ptr());
  NamedArguments named({values.data(), known.size(), nullptr}, known);
  // Making it may have run a finaliser, and let another thread get here first.
  return variant.named ? *variant.named : variant.named.emplace(std::move(named));
}

void VariantTable::traverse(const Visitor& visit) const {
  visit(parameters.defaults);
  visit(context.backend);
  visit(binder_);
}

}  // namespace kernlaunch
