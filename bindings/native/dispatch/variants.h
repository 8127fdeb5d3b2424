// One kernel's compiled variants on one device, by native key.
#pragma once

#include <string>
#include <unordered_map>

#include "bindings/native/dispatch/dispatcher.h"
#include "bindings/native/dispatch/key.h"
#include "bindings/native/dispatch/named_arguments.h"
#include "bindings/native/dispatch/watched_kernel.h"
#include "bindings/native/scatter.h"

namespace kernlaunch {

// Triton's cache stays the only owner of compiled kernels. A variant remembers Triton's key, and
// looks it up again whenever that cache, or the kernel, has changed.
struct Variant {
  WatchedKernel kernel;
  nb::object triton_key;
  nb::object types;
  std::size_t word_count = 0;
  std::optional<NamedArguments> named;  // what a grid function is given, once there has been one
};

class VariantTable {
 public:
  // `entry` is JITFunction.device_caches[device], and `description` describes its binder.
  VariantTable(int device, nb::handle entry, nb::handle description);

  // Null where Triton's binder would raise.
  Shared<Binding> binding_for(const Call& call) {
    auto binding = bindings_.find(call);
    return binding ? binding : learn_binding(call);
  }

  // A variant stays at its address for as long as the table lives.
  Variant* find(std::string_view key) {
    if (last_ && last_->first == key) return &last_->second;
    const auto found = variants_.find(key);
    return found == variants_.end() ? nullptr : &(last_ = &*found)->second;
  }

  // Asks Triton's binder for its key. `keywords` are those of the call, with Triton's additions.
  Variant ask_binder(const Call& call, nb::handle keywords, nb::handle owner) const;
  Variant& add(std::string_view key, Variant&& variant);
  [[gnu::cold, gnu::noinline]] const NamedArguments& name_arguments(Variant& variant,
                                                                    Objects values) const;

  // Looks the variant up in Triton's cache, and fills `target` if the verdict is None. There is no
  // verdict if Triton has replaced this device's caches, which ends this table's life.
  std::optional<Fallback> resolve(Variant& variant, nb::handle owner, Launchable& target) const;

  void traverse(const Visitor& visit) const;

  const Parameters parameters;
  const nb::object backend;
  ConstantIds ids;

 private:
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(std::string_view key) const {
      Word hash = 0;
      for (std::size_t at = 0; at < key.size(); at += sizeof hash) {
        Word word = 0;
        std::memcpy(&word, key.data() + at, sizeof word);
        hash = scatter(std::rotl(hash, 23) ^ word);
      }
      return hash >> 32;
    }
  };
  using Map = std::unordered_map<std::string, Variant, Hash, std::equal_to<>>;

  Shared<Binding> learn_binding(const Call& call);

  nb::object device_;
  nb::object binder_;
  ShapeCache<Binding> bindings_;
  Map variants_;
  Map::value_type* last_ = nullptr;
};

// JITFunction.device_caches[device], or null if it is missing or has an unknown form.
nb::object watch_device_entry(Snapshot& snapshot, nb::handle owner, nb::handle device);

}  // namespace kernlaunch
