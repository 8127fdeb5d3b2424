// Autotuner.run and Heuristics.run, warm. Each adds keywords to a call, and passes it to `fn.run`.
//
// Both read their object's attributes on every call, so they need few guards. What they cache is
// how each shape of call maps onto names, which they check against those attributes.
#pragma once

#include <optional>
#include <utility>

#include "bindings/native/cpython/snapshot.h"
#include "bindings/native/triton/jit/dispatcher.h"
#include "bindings/native/triton/jit/named_arguments.h"
#include "bindings/native/triton/jit/shape_cache.h"

namespace kernlaunch {

// A copy of a list or tuple of names.
class NameList {
 public:
  explicit NameList(nb::handle sequence) : names_(own(PySequence_Tuple(sequence.ptr()))) {}

  static bool is_list(nb::handle sequence) {
    return PyList_CheckExact(sequence.ptr()) || PyTuple_CheckExact(sequence.ptr());
  }

  // `sequence` must be is_list().
  bool matches(nb::handle sequence) const {
    return same_objects(items(), items_of(snapshot_items(sequence).ptr()));
  }
  Objects items() const { return items_of(names_.ptr()); }

 private:
  nb::object names_;
};

class WrapperDispatcher : public Dispatcher {
 protected:
  nb::object fall_back(Fallback reason, nb::handle stock_run, const Call& call) const {
    if (reason != Fallback::Skipped)
      settings().note_fallback(reason);  // The kernel below counts that one.
    return call.on(stock_run, {owner()});
  }

  // The plan for this shape of call, made anew if it no longer matches these two attributes.
  template <typename Plan>
  static Shared<Plan> plan_for(ShapeCache<Plan>& plans, const Call& call, nb::handle arg_names,
                               nb::handle other) {
    Shared<Plan> plan = plans.find(call);
    if (plan && plan->parameters.matches(arg_names) && plan->matches(other)) [[likely]] {
      return plan;
    }
    if (plan) plans.clear();
    return plans.add(call, share<Plan>(call, arg_names, other));
  }

  nb::object run_below(const Call& call) const {
    return call.on_method(get_attr(owner(), names.fn).ptr(), names.run);
  }
};

class HeuristicsDispatcher final : public WrapperDispatcher {
 public:
  static constexpr Layer kLayer = Layer::Heuristics;

  nb::object run(const Call& call);
  void traverse(const Visitor& visit) const override;

 private:
  struct Step {
    nb::handle function;
    std::size_t destination;  // of its result, among the arguments of the call below
  };

  struct Plan {
    Plan(const Call& call, nb::handle arg_names, nb::handle heuristics);

    // Another dict at the same address has another change count.
    bool matches(nb::handle heuristics) const { return heuristics.is(source) && snapshot.holds(); }

    nb::handle source;
    Snapshot snapshot;
    nb::object functions;  // a copy of the source
    NameList parameters;
    NameList results;
    bool has_text_names = true;
    NamedArguments named;
    nb::object keywords;  // of the call below
    std::vector<Step> steps;
  };

  ShapeCache<Plan> plans_;
};

class TunerDispatcher final : public WrapperDispatcher {
 public:
  static constexpr Layer kLayer = Layer::Tuner;

  nb::object run(const Call& call);
  void traverse(const Visitor& visit) const override;

 private:
  // What a config adds to one shape of call.
  struct Choice {
    nb::object weak_config;  // null for a config that cannot be referred to weakly
    Snapshot snapshot;
    nb::object keywords;  // of the call below
    nb::object values;    // a list, for those of the keywords that the config adds
  };

  struct Plan {
    Plan(const Call& call, nb::handle arg_names, nb::handle keys);

    bool matches(nb::handle keys) const { return key_names.matches(keys); }

    NameList parameters;
    NameList key_names;
    NamedArguments named;
    // Indices into the call's arguments: those in the key, and those whose dtypes may follow them.
    std::vector<std::size_t> keyed;
    std::vector<std::size_t> passed;
    std::vector<Choice> choices;
  };

  nb::object cached_config(const Plan& plan, const Call& call);
  nb::object run_with(Plan& plan, const Call& call, nb::handle config) const;
  void share_keys(nb::handle cache);
  void run_pre_hook(const Plan& plan, const Call& call, nb::handle config, nb::handle hook) const;
  const Choice& choice_for(Plan& plan, const Call& call, nb::handle config) const;

  ShapeCache<Plan> plans_;
  nb::handle shared_cache_;  // whose keys have been shared, while the snapshot holds
  Snapshot shared_keys_;
};

}  // namespace kernlaunch
