// Kernels' signatures, as Python sees them.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/native/cpython/host_buffer.h"
#include "bindings/native/standalone/bindings.h"
#include "signature/mangled.h"

namespace kernlaunch {
namespace {

using namespace nb::literals;

nb::object to_tuple(const std::optional<Dim3>& dims) {
  return dims ? nb::object(nb::make_tuple((*dims)[0], (*dims)[1], (*dims)[2])) : nb::none();
}

nb::dict read_signatures(nb::handle image, std::optional<unsigned> architecture) {
  const HostBuffer buffer(image);
  return to_python([&] {
    const WithoutGil unlocked;
    return read_kernels(identify(buffer.bytes()), architecture);
  }());
}

std::optional<std::string> cpp_name(const std::string& symbol) {
  const std::optional<CppName> cpp = demangle(symbol);
  return cpp ? std::optional(cpp->name + cpp->parameters) : std::nullopt;
}

}  // namespace

nb::object to_python(const std::string& name, const Signature& signature) {
  const nb::module_ types = nb::module_::import_("kernlaunch._signature");
  const nb::object make_param = types.attr("Param");
  nb::list params;
  for (const Param& param : signature.params) {
    const std::string_view kind = label_of(param.kind);
    params.append(make_param(param.size, param.align, kind.empty() ? nb::none() : nb::cast(kind),
                             param.offset));
  }
  const Bounds& bounds = signature.bounds;
  return types.attr("Signature")(
      "name"_a = name, "params"_a = nb::tuple(params), "max_threads"_a = bounds.max_threads,
      "required_block"_a = to_tuple(bounds.required_block),
      "required_cluster"_a = to_tuple(bounds.required_cluster),
      "max_cluster_blocks"_a = bounds.max_cluster_blocks, "needs_cluster"_a = bounds.needs_cluster,
      "grid_counts_clusters"_a = bounds.grid_counts_clusters);
}

nb::dict to_python(const Kernels& kernels) {
  nb::dict all;
  for (const auto& [name, signature] : kernels) all[name.c_str()] = to_python(name, signature);
  return all;
}

void bind_images(nb::module_& module) {
  module.attr("MAX_IMAGE_BYTES") = kMaxImageBytes;
  module.def("read_signatures", read_signatures, nb::arg(), nb::arg().none());
  module.def("cpp_name", cpp_name);
}

}  // namespace kernlaunch
