// What we keep for each JITFunction, Autotuner and Heuristics object, and the way back to Triton.
#pragma once

#include <array>
#include <functional>

#include "bindings/native/cpython/call.h"
#include "bindings/native/cpython/hash.h"
#include "bindings/native/telemetry/profile.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {

// Called with each reference that may be part of a cycle, for the garbage collector.
using Visitor = std::function<void(nb::handle)>;

// What the operator's settings say of one kernel.
struct KernelSettings {
  // Reads them again if they have changed.
  void update(nb::handle kernel) {
    if (generation != triton_state.generation) [[unlikely]] {
      read(kernel);
    }
  }
  void read(nb::handle kernel);

  // Counts a call that goes to Triton's own code. In strict mode, raises for one that would recur.
  void note_fallback(Fallback reason) const;

  std::uintptr_t generation = 0;
  Counters* counters = nullptr;
  bool skipped = false;
};

// Lives in a Python object in its owner's __dict__, which pickles and copies as an empty tuple. It
// refers to the owner weakly, as a cycle would keep whatever the owner holds until a collection.
// Without a GIL each thread has its own. Python code can run in the middle of a call, and can call
// the same kernel.
class Dispatcher {
 public:
  enum class Layer : std::uint8_t { Jit, Tuner, Heuristics };

  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  virtual ~Dispatcher() = default;

  static bool can_attach_to(PyObject* owner) {
    return has_dict(owner) && takes_weak_references(owner);
  }

  // Runs `body` with the dispatcher of `owner`. The dispatcher stays alive meanwhile.
  template <typename T, typename Body>
  [[gnu::always_inline]] static nb::object with(PyObject* owner, Body body) {
    Dispatcher* found = kFreeThreaded ? nullptr : entry_for(recent_, owner);
    if (found && refers_to(found->weak_owner_, owner) && found->layer_ == T::kLayer) [[likely]] {
      found->holder_.inc_ref();
    } else {
      found = attach(owner, T::kLayer, []() -> Dispatcher* { return new T; });
    }
    const nb::object keep = nb::steal(found->holder_);
    found->settings_.update(owner);
    return body(static_cast<T&>(*found));
  }

  virtual void traverse(const Visitor& visit) const = 0;

  static void bind(nb::module_& module);

 protected:
  Dispatcher() = default;

  PyObject* owner() const { return owner_.ptr(); }
  const KernelSettings& settings() const { return settings_; }
  const char* name() const { return settings_.counters->name; }

 private:
  struct Holder;

  // The caller gets a reference to the holder of the result.
  static Dispatcher* attach(PyObject* owner, Layer layer, Dispatcher* (*create)());

  // Saves a dict lookup where there is a GIL. A dispatcher removes its entry when it is deleted.
  static inline std::array<Dispatcher*, 1024> recent_{};

  nb::handle owner_;       // alive during a call
  nb::handle weak_owner_;  // the holder's
  nb::handle holder_;
  Dispatcher* next_ = nullptr;  // in the holder
  std::size_t thread_index_ = 0;
  Layer layer_ = Layer::Jit;
  KernelSettings settings_;
};

}  // namespace kernlaunch
