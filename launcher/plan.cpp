#include "launcher/plan.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "launcher/device.h"
#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

constexpr std::int64_t kMaxGridX = 0x7fffffff;
constexpr std::int64_t kMaxGridYZ = 65535;

std::size_t words_for(std::size_t bytes) { return (bytes + sizeof(Word) - 1) / sizeof(Word); }

[[noreturn, gnu::cold]] void refuse_axis(char axis, std::int64_t size, std::int64_t limit) {
  throw_driver_error(CUDA_ERROR_INVALID_VALUE,
                     concat("grid ", axis, " is ", size, ", and the device allows 1 to ", limit));
}

unsigned checked_axis(char axis, std::int64_t size, std::int64_t limit) {
  if (size < 1 || size > limit) refuse_axis(axis, size, limit);
  return static_cast<unsigned>(size);
}

}  // namespace

std::string to_string(const Dim3& dims) {
  return concat('(', dims[0], ", ", dims[1], ", ", dims[2], ')');
}

FrameLayout::FrameLayout(Signature signature) : signature_(std::move(signature)) {
  std::size_t bytes = 0;
  words_.reserve(signature_.params.size());
  for (const Param& param : signature_.params) {
    const std::size_t step =
        words_for(std::min<std::size_t>(param.align.value_or(1), alignof(CUtensorMap)));
    words_.push_back((frame_words_ + step - 1) / step * step);
    frame_words_ = words_.back() + words_for(param.size);
    bytes += param.size;
  }
  if (bytes > kMaxParamBytes) {
    throw std::invalid_argument(
        concat("its parameters take ", bytes, " bytes, and the driver allows ", kMaxParamBytes));
  }
}

LaunchPlan::LaunchPlan(const LaunchOptions& options) : options_(options) {
  if (options.oversized_shared) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE).sharedMemoryMode =
        CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY;
  }
  if (options.programmatic) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  if (options.cooperative) add_attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (const auto [x, y, z] = options.cluster; x) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {x, y, z};
  }
  if (options.spread_clusters) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)
        .clusterSchedulingPolicyPreference = CU_CLUSTER_SCHEDULING_POLICY_SPREAD;
  }
}

CUlaunchAttributeValue& LaunchPlan::add_attribute(CUlaunchAttributeID id) {
  CUlaunchAttribute& attribute = attributes_.at(attribute_count_++) = {};
  attribute.id = id;
  return attribute.value;
}

void LaunchPlan::launch(CUfunction function, const Grid& grid, CUstream stream,
                        void** params) const {
  const CUlaunchConfig config{checked_axis('x', grid.x, kMaxGridX),
                              checked_axis('y', grid.y, kMaxGridYZ),
                              checked_axis('z', grid.z, kMaxGridYZ),
                              options_.block[0],
                              options_.block[1],
                              options_.block[2],
                              options_.shared_bytes,
                              stream,
                              const_cast<CUlaunchAttribute*>(attributes_.data()),
                              attribute_count_};
  if (const CUresult result = driver().LaunchKernelEx(&config, function, params, nullptr)) {
    explain_failure(result, grid);
  }
}

void LaunchPlan::explain_failure(CUresult result, const Grid& grid) const {
  std::string detail = concat("launching (", grid.x, ", ", grid.y, ", ", grid.z, ") blocks of ",
                              to_string(options_.block), " threads with ", options_.shared_bytes,
                              " bytes of shared memory");
  if (options_.cluster[0]) detail += ", in clusters of " + to_string(options_.cluster);
  if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT) {
    detail += concat(". The kernel and the stream must both be live and on the current device, ",
                     context_device());
  }
  throw_driver_error(result, detail);
}

}  // namespace kernlaunch
