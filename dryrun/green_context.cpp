// Green contexts: shares of a device's multiprocessors. Each has streams of its own. Memory and
// modules belong to the primary context, and outlive it.
#include <algorithm>

#include "dryrun/device.h"
#include "dryrun/stream.h"

namespace dryrun {
namespace {

using Descriptors = Handles<CUdevResourceDesc, unsigned>;  // a count of multiprocessors

unsigned group_alignment() { return architecture() >= 90 ? 8 : 2; }

CUdevResource resource_of(unsigned multiprocessors) {
  CUdevResource resource{};
  resource.type = multiprocessors ? CU_DEV_RESOURCE_TYPE_SM : CU_DEV_RESOURCE_TYPE_INVALID;
  resource.sm.smCount = multiprocessors;
  resource.sm.minSmPartitionSize = std::max(group_alignment(), 4U);
  resource.sm.smCoscheduledAlignment = group_alignment();
  return resource;
}

CUdevResource resource_of(const Context& context, CUdevResourceType type) {
  if (type != CU_DEV_RESOURCE_TYPE_SM) must(refuse("device resource " + std::to_string(type)));
  return resource_of(context.multiprocessors());
}

Context& green_context(CUgreenCtx handle) {
  require_started();
  Context& context = GreenContexts::get(handle, CUDA_ERROR_INVALID_CONTEXT);
  require(!context.destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

}  // namespace

DRYRUN_API CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource,
                                           CUdevResourceType type) {
  return call([&] { out(resource) = resource_of(primary(device), type); });
}

DRYRUN_API CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource,
                                        CUdevResourceType type) {
  return call([&] { out(resource) = resource_of(live_context(context), type); });
}

DRYRUN_API CUresult cuGreenCtxGetDevResource(CUgreenCtx context, CUdevResource* resource,
                                             CUdevResourceType type) {
  return call([&] { out(resource) = resource_of(green_context(context), type); });
}

DRYRUN_API CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                                const CUdevResource* input,
                                                CUdevResource* remainder, unsigned flags,
                                                unsigned least) {
  return call([&] {
    require(out(input).type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
    const unsigned total = input->sm.smCount;
    require(count && least <= total);
    const bool fine = flags & CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING;
    const unsigned step = fine ? 2 : group_alignment();
    const unsigned rounded = (std::max(least, fine ? 2U : 4U) + step - 1) / step * step;
    const unsigned size = std::clamp(total, 1U, rounded);
    *count = groups ? std::min(*count, total / size) : total / size;
    if (groups) std::fill_n(groups, *count, resource_of(size));
    if (remainder) *remainder = resource_of(total - *count * size);
  });
}

DRYRUN_API CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor,
                                              CUdevResource* resources, unsigned count) {
  return call([&] {
    require(resources && count > 0);
    unsigned multiprocessors = 0;
    for (unsigned i = 0; i < count; ++i) {
      require(resources[i].type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
      multiprocessors += resources[i].sm.smCount;
    }
    out(descriptor) = Descriptors::add(multiprocessors);
  });
}

DRYRUN_API CUresult cuGreenCtxCreate(CUgreenCtx* result, CUdevResourceDesc descriptor,
                                     CUdevice device, unsigned flags) {
  return call([&] {
    require_device(device);
    // CUDA 12 has no green context without a default stream.
    require(flags == CU_GREEN_CTX_DEFAULT_STREAM || (flags == 0 && driver_version() >= 13000));
    Context context;
    context.device = device;
    context.share = Descriptors::get(descriptor, CUDA_ERROR_INVALID_VALUE);
    out(result) = GreenContexts::add(context);
    GreenContexts::get(*result).green = *result;
    immortal<LiveContexts>().insert(&GreenContexts::get(*result));
    CUcontext retained = nullptr;
    must(cuDevicePrimaryCtxRetain(&retained, device));
  });
}

// The Context stays, since streams and threads may still point to it.
DRYRUN_API CUresult cuGreenCtxDestroy(CUgreenCtx handle) {
  return call([&] {
    Context& context = green_context(handle);
    context.destroyed = true;
    immortal<LiveContexts>().erase(&context);
    invalidate_captures_in(context);
  });
}

DRYRUN_API CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx handle) {
  return call([&] { out(context) = green_context(handle).handle(); });
}

DRYRUN_API CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx handle, unsigned flags,
                                           int priority) {
  return call([&] {
    require(flags == CU_STREAM_NON_BLOCKING);
    out(stream) = create_green_stream(green_context(handle), priority);
  });
}

DRYRUN_API CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  return call([&] { out(green) = stream_context(stream).green; });
}

}  // namespace dryrun
