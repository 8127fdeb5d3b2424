#include "bindings/native/triton/jit/binding.h"

#include "signature/triton_type.h"

namespace kernlaunch {

Parameters::Parameters(nb::handle description)
    : names(description.attr("names")),
      defaults(description.attr("defaults")),
      positional(nb::cast<std::size_t>(description.attr("positional"))),
      variadic(is_true(description.attr("variadic"))) {
  for (const nb::handle given : description.attr("rules")) {
    Rule& rule = rules.emplace_back();
    rule.on_value = is_true(given.attr("on_value"));
    rule.on_alignment = is_true(given.attr("on_alignment"));
    const nb::object type = given.attr("type");
    if (type.is_none()) continue;
    const TritonType parsed = parse_triton_type(nb::cast<const char*>(type));
    rule.mode =
        parsed.form == TritonType::Form::Constexpr ? Rule::Mode::Constexpr : Rule::Mode::Annotated;
    rule.kind = parsed.kind;
  }
}

Shared<Binding> Binding::make(const Parameters& parameters, const Call& call) {
  if (call.positional > parameters.positional && !parameters.variadic) return {};
  auto binding = share<Binding>();
  const Objects known = items_of(parameters.names.ptr());
  std::vector<std::optional<Source>> sources(known.size());
  for (std::size_t i = 0; i < std::min(call.positional, parameters.positional); ++i) {
    sources[i] = Source{nullptr, i};
  }
  if (parameters.variadic) {
    binding->rest_at_ = parameters.positional;
    sources[parameters.positional] = Source{Py_None, 0};
  }

  for (std::size_t index = call.positional; PyObject* name : call.names()) {
    if (index_of({&names.grid, 1}, name) == 0) {
      binding->grid = index;
    } else if (index_of({&names.warmup, 1}, name) == 0) {
      binding->warmup = index;
    } else if (const std::ptrdiff_t at = index_of(known, name); at < 0) {
      binding->options.push_back(index);
      binding->option_names.append(nb::handle(name));
    } else if (sources[at]) {
      return {};
    } else {
      sources[at] = Source{nullptr, index};
    }
    ++index;
  }

  for (std::size_t i = 0; i < known.size(); ++i) {
    const Source source =
        sources[i].value_or(Source{lookup(parameters.defaults, known[i]).ptr(), 0});
    if (!sources[i] && !source.fixed) return {};
    binding->in_order_ = binding->in_order_ && !source.fixed && source.index == i;
    binding->sources_.push_back(source);
  }
  return binding;
}

}  // namespace kernlaunch
