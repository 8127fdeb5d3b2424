#include "launcher/submit.h"

#include "launcher/error.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

constexpr std::int64_t kMaxGridX = 0x7fffffff;
constexpr std::int64_t kMaxGridYZ = 65535;

[[noreturn, gnu::cold]] void refuse_axis(char axis, std::int64_t size, std::int64_t limit) {
  throw_driver_error(CUDA_ERROR_INVALID_VALUE,
                     concat("grid ", axis, " is ", size, ", and the device allows 1 to ", limit));
}

unsigned checked_axis(char axis, std::int64_t size, std::int64_t limit) {
  if (size < 1 || size > limit) refuse_axis(axis, size, limit);
  return static_cast<unsigned>(size);
}

[[noreturn, gnu::cold]] void explain_failure(CUresult result, const LaunchOptions& options,
                                             const Grid& grid) {
  std::string detail = concat("launching (", grid.x, ", ", grid.y, ", ", grid.z, ") blocks of ",
                              to_string(options.block), " threads with ", options.shared_bytes,
                              " bytes of shared memory");
  if (options.cluster[0]) detail += ", in clusters of " + to_string(options.cluster);
  if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT) {
    detail += concat(". The kernel and the stream must both be live and on the current device, ",
                     context_device());
  }
  throw_driver_error(result, detail);
}

}  // namespace

void submit(const LaunchRequest& request) {
  const LaunchOptions& options = request.plan.options();
  const auto attributes = request.plan.attributes();
  const CUlaunchConfig config{checked_axis('x', request.grid.x, kMaxGridX),
                              checked_axis('y', request.grid.y, kMaxGridYZ),
                              checked_axis('z', request.grid.z, kMaxGridYZ),
                              options.block[0],
                              options.block[1],
                              options.block[2],
                              options.shared_bytes,
                              request.stream,
                              const_cast<CUlaunchAttribute*>(attributes.data()),
                              static_cast<unsigned>(attributes.size())};
  if (request.code) request.code->use(request.capture);
  ParamPointers pointers;
  void** params = request.layout.point_into(request.frame, pointers);
  if (const CUresult result = driver().LaunchKernelEx(&config, request.function, params, nullptr)) {
    explain_failure(result, options, request.grid);
  }
}

}  // namespace kernlaunch
