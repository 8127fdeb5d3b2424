// A kernel's parameters, and where each comes from in one shape of call.
#pragma once

#include <optional>
#include <vector>

#include "bindings/native/triton/jit/shape_cache.h"
#include "signature/signature.h"

namespace kernlaunch {

// How Triton specialises one parameter.
struct Rule {
  enum class Mode : std::uint8_t { Inferred, Constexpr, Annotated };

  Mode mode = Mode::Inferred;
  bool on_value = true;       // an int equal to 1 gets a variant of its own
  bool on_alignment = true;   // so does a multiple of 16
  Kind kind = Kind::Pointer;  // when annotated
};

struct Parameters {
  // `description` is a kernlaunch._triton.binder.Description.
  explicit Parameters(nb::handle description);

  nb::tuple names;
  nb::dict defaults;
  std::vector<Rule> rules;
  std::size_t positional;  // how many can be given by position
  bool variadic;           // the one after those is *args
};

class Binding {
 public:
  // Null where Triton's binder would raise.
  static Shared<Binding> make(const Parameters& parameters, const Call& call);

  // The parameters' values in order, borrowed. `buffer` and `rest` hold them where the call's own
  // array will not do.
  Objects gather(const Call& call, ObjectBuffer& buffer, nb::object& rest) const {
    if (in_order_) return {call.args, sources_.size()};
    buffer.reserve(sources_.size(), 0);
    PyObject** values = buffer.data();
    for (const Source& source : sources_) {
      *values++ = source.fixed ? source.fixed : call.args[source.index];
    }
    if (rest_at_) [[unlikely]] {
      const std::size_t taken = std::min(*rest_at_, call.positional);
      rest = tuple_of({call.args + taken, call.positional - taken});
      buffer[*rest_at_] = rest.ptr();
    }
    return {buffer.data(), sources_.size()};
  }

  // Indices into the call's arguments.
  std::vector<std::size_t> options;
  std::optional<std::size_t> grid;
  std::optional<std::size_t> warmup;

  nb::list option_names;
  std::uint32_t options_id = 0;  // stands for option_names in a key

 private:
  struct Source {
    PyObject* fixed;  // a default, which Parameters owns
    std::size_t index;
  };

  std::vector<Source> sources_;
  std::optional<std::size_t> rest_at_;
  bool in_order_ = true;
};

}  // namespace kernlaunch
