#include "bindings/native/standalone/images.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/native/standalone/bindings.h"
#include "bindings/native/standalone/host_buffer.h"
#include "signature/mangled.h"

namespace kernlaunch {
namespace {

nb::object to_tuple(const std::optional<Dim3>& dims) {
  return dims ? nb::object(nb::make_tuple((*dims)[0], (*dims)[1], (*dims)[2])) : nb::none();
}

nb::list read_signatures(nb::handle image, std::optional<unsigned> architecture) {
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
  nb::list params;
  for (const Param& param : signature.params) {
    const std::string_view kind = label_of(param.kind);
    params.append(nb::make_tuple(param.size, param.align,
                                 kind.empty() ? nb::none() : nb::cast(kind), param.offset));
  }
  const Bounds& bounds = signature.bounds;
  return nb::make_tuple(name, params, bounds.max_threads, to_tuple(bounds.required_block),
                        to_tuple(bounds.required_cluster), bounds.max_cluster_blocks,
                        bounds.needs_cluster, bounds.grid_counts_clusters);
}

nb::list to_python(const Kernels& kernels) {
  nb::list all;
  for (const auto& [name, signature] : kernels) all.append(to_python(name, signature));
  return all;
}

void bind_images(nb::module_& module) {
  module.attr("MAX_IMAGE_BYTES") = kMaxImageBytes;
  module.def("read_signatures", read_signatures, nb::arg(), nb::arg().none());
  module.def("cpp_name", cpp_name);
}

}  // namespace kernlaunch
