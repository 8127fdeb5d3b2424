#include "bindings/native/triton/launch/kernel_abi.h"

#include <algorithm>

namespace kernlaunch {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kOversizedAbove = 228 * 1024;

std::int64_t integer(nb::handle spec, const char* name) {
  return nb::cast<std::int64_t>(spec.attr(name));
}

}  // namespace

KernelAbi::KernelAbi(nb::handle spec)
    : allows_oversized_shared_(is_true(spec.attr("allows_oversized_shared"))),
      num_ctas_(integer(spec, "num_ctas")),
      scratch_{{{integer(spec, "global_scratch_size"), integer(spec, "global_scratch_align")},
                {integer(spec, "profile_scratch_size"), integer(spec, "profile_scratch_align")}}},
      options_{.cooperative = is_true(spec.attr("launch_cooperative_grid")),
               .programmatic = is_true(spec.attr("launch_pdl"))} {
  options_ = options_for(integer(spec, "num_warps"), num_ctas_, integer(spec, "shared"));
}

LaunchOptions KernelAbi::options_for(Word warps, Word ctas, Word shared) const {
  LaunchOptions options = options_;
  options.block[0] = static_cast<unsigned>(std::min<Word>(warps, ~0U / kWarp)) * kWarp;
  options.spread_clusters = ctas != 1;
  options.cluster = ctas == 1 ? Dim3{} : Dim3{static_cast<unsigned>(ctas), 1, 1};
  options.shared_bytes = static_cast<unsigned>(shared);
  options.oversized_shared = allows_oversized_shared_ && options.shared_bytes > kOversizedAbove;
  return options;
}

nb::object KernelAbi::scratch_bytes(std::size_t which, const Grid& programs) const {
  return nb::int_(programs.x * programs.y) * nb::int_(programs.z * num_ctas_) *
         nb::int_(scratch_[which].size);
}

}  // namespace kernlaunch
