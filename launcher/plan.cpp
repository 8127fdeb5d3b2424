#include "launcher/plan.h"

#include <stdexcept>
#include <utility>

#include "launcher/device.h"
#include "launcher/error.h"
#include "launcher/module.h"
#include "launcher/text.h"

namespace kernlaunch {
namespace {

constexpr std::int64_t kMaxGridX = 0x7fffffff;
constexpr std::int64_t kMaxGridYZ = 65535;
constexpr unsigned kMaxPortableCluster = 8;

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

LaunchPlan::LaunchPlan(Signature signature, const LaunchOptions& options)
    : signature_(std::move(signature)), options_(options) {
  std::size_t bytes = 0;
  words_.reserve(signature_.params.size());
  for (const Param& param : signature_.params) {
    const std::size_t step = words_for(param.align);
    words_.push_back((frame_words_ + step - 1) / step * step);
    frame_words_ = words_.back() + words_for(param.size);
    bytes += param.size;
  }
  if (bytes > kMaxParamBytes) {
    throw std::invalid_argument(
        concat("its parameters take ", bytes, " bytes, and the driver allows ", kMaxParamBytes));
  }

  if (options.oversized_shared) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE).sharedMemoryMode =
        CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY;
  }
  if (options.programmatic) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  if (options.cooperative) add_attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (options.cluster != 1) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {options.cluster, 1, 1};
    add_attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)
        .clusterSchedulingPolicyPreference = CU_CLUSTER_SCHEDULING_POLICY_SPREAD;
  }
}

CUlaunchAttributeValue& LaunchPlan::add_attribute(CUlaunchAttributeID id) {
  CUlaunchAttribute& attribute = attributes_.at(attribute_count_++);
  attribute.id = id;
  return attribute.value;
}

void LaunchPlan::launch(CUfunction function, const Grid& grid, CUstream stream, Word* frame) const {
  const CUlaunchConfig config{checked_axis('x', grid.x, kMaxGridX),
                              checked_axis('y', grid.y, kMaxGridYZ),
                              checked_axis('z', grid.z, kMaxGridYZ),
                              options_.threads,
                              1,
                              1,
                              options_.shared_bytes,
                              stream,
                              const_cast<CUlaunchAttribute*>(attributes_.data()),
                              attribute_count_};
  if (options_.cluster > kMaxPortableCluster) allow_large_clusters(function);
  // The null stream cannot be captured.
  if (options_.unloadable && stream) keep_for_capture(function, stream);

  const std::size_t count = words_.size();
  StackBuffer<void*, 256> params(count);
  void** __restrict out = params.data();
  const std::size_t* __restrict words = words_.data();
  for (std::size_t i = 0; i < count; ++i) out[i] = frame + words[i];
  if (const CUresult result = driver().LaunchKernelEx(&config, function, params.data(), nullptr)) {
    explain_failure(result, grid);
  }
}

void LaunchPlan::explain_failure(CUresult result, const Grid& grid) const {
  std::string detail =
      concat("launching (", grid.x, ", ", grid.y, ", ", grid.z, ") blocks of ", options_.threads,
             " threads with ", options_.shared_bytes, " bytes of shared memory");
  if (options_.cluster != 1) detail += concat(", in clusters of ", options_.cluster);
  if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT) {
    detail += concat(". The kernel and the stream must both be live and on the current device, ",
                     context_device());
  }
  throw_driver_error(result, detail);
}

}  // namespace kernlaunch
