// One kernel's compiled variants on one device, by native key.
#pragma once

#include <string>
#include <unordered_map>

#include "bindings/native/cpython/hash.h"
#include "bindings/native/triton/jit/device_caches.h"
#include "bindings/native/triton/jit/dispatcher.h"
#include "bindings/native/triton/jit/key.h"
#include "bindings/native/triton/jit/named_arguments.h"
#include "bindings/native/triton/jit/watched_kernel.h"

namespace kernlaunch {

// Triton's cache stays the only owner of compiled kernels. Triton is asked for a variant's kernel
// again whenever that cache, its memo of keys or the kernel has changed.
struct Variant {
  WatchedKernel kernel;
  std::optional<NamedArguments> named;  // what a grid function is given, once there has been one
};

// Triton's key for a call, and the type that it gives each parameter.
struct TritonKey {
  nb::object text;
  nb::object types;
};

class VariantTable {
 public:
  // `description` describes the binder in `caches`.
  VariantTable(nb::handle kernel, int device, const DeviceCaches& caches, nb::handle description);

  // Null where Triton's binder would raise.
  Shared<Binding> binding_for(const Call& call) {
    auto binding = bindings_.find(call);
    return binding ? binding : learn_binding(call);
  }

  // A variant stays at its address for as long as the table lives.
  Variant* find(std::string_view key) {
    if (last_ && same_words(last_->first, key)) return &last_->second;
    const auto found = variants_.find(key);
    return found == variants_.end() ? nullptr : &(last_ = &*found)->second;
  }

  // False if Triton has replaced these caches or emptied them often, which ends this table's life.
  bool mirrors(const DeviceCaches& caches) const;

  // `keywords` are those of the call, with Triton's additions.
  TritonKey ask_binder(const Call& call, nb::handle keywords, const DeviceCaches& caches) const;
  Variant& find_or_add(std::string_view key);
  [[gnu::cold, gnu::noinline]] const NamedArguments& name_arguments(Variant& variant,
                                                                    Objects values) const;

  void traverse(const Visitor& visit) const;

  const Parameters parameters;
  const KeyContext context;

 private:
  static Word word_at(std::string_view key, std::size_t at) {
    Word word = 0;
    std::memcpy(&word, key.data() + at, sizeof word);
    return word;
  }

  // memcmp's wide loads would stall on the narrow stores that have just made the key.
  static bool same_words(std::string_view a, std::string_view b) {
    if (a.size() != b.size()) return false;
    for (std::size_t at = 0; at < a.size(); at += sizeof(Word)) {
      if (word_at(a, at) != word_at(b, at)) return false;
    }
    return true;
  }

  struct Hash {
    using is_transparent = void;
    std::size_t operator()(std::string_view key) const {
      Word hash = 0;
      for (std::size_t at = 0; at < key.size(); at += sizeof hash) {
        hash = fibonacci_hash(std::rotl(hash, 23) ^ word_at(key, at));
      }
      return hash >> 32;
    }
  };
  using Map = std::unordered_map<std::string, Variant, Hash, std::equal_to<>>;

  Shared<Binding> learn_binding(const Call& call);

  nb::object binder_;
  ShapeCache<Binding> bindings_;
  Map variants_;
  Map::value_type* last_ = nullptr;
};

}  // namespace kernlaunch
