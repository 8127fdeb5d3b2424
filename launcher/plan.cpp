#include "launcher/plan.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "signature/text.h"

namespace kernlaunch {
namespace {

std::size_t words_for(std::size_t bytes) { return (bytes + sizeof(Word) - 1) / sizeof(Word); }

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

}  // namespace kernlaunch
