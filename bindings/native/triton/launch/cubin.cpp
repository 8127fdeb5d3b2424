// kernlaunch.load_triton: a kernel from Triton's cache, on a host that need not have Triton.
#include "bindings/native/cpython/errors.h"
#include "bindings/native/standalone/kernels.h"
#include "bindings/native/triton/launch/kernel_abi.h"

namespace kernlaunch {
namespace {

// More than any device has, so that the driver is the one to refuse it.
constexpr std::size_t kMostScratchBytes = std::size_t{1} << 48;

// The drop-in's rules for the launch, and the Python API's for arguments, streams and lifetimes.
nb::object bind_triton_kernel(nb::handle kernel, nb::handle spec, nb::handle grid,
                              nb::handle stream) try {
  const KernelAbi abi(spec);
  const Grid programs = read_grid(grid);
  std::vector<std::size_t> scratch(kScratchParams, kMostScratchBytes);
  for (std::size_t i = 0; i < scratch.size(); ++i) {
    const nb::object bytes = abi.scratch_bytes(i, programs);
    if (bytes < nb::int_(kMostScratchBytes)) scratch[i] = nb::cast<std::size_t>(bytes);
  }
  return bind_launch(kernel, KernelAbi::blocks(programs, abi.options()), abi.options(), stream,
                     scratch);
} catch (const std::exception&) {
  rethrow_with_prefix(text_of(get_attr(spec, names.name)) + ": ");
}

}  // namespace

void bind_triton_cubins(nb::module_& module) {
  module.def("bind_triton_kernel", bind_triton_kernel, nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none());
}

}  // namespace kernlaunch
