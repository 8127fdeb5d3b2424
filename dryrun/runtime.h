// The CUDA runtime, written on our driver. Preloading puts it in front of the real libcudart.
#pragma once

#include <cuda_runtime_api.h>

#include "dryrun/call.h"

namespace dryrun {

// Keeps a failure for cudaGetLastError. The runtime numbers its errors as the driver does.
cudaError_t report(CUresult result);

// The runtime makes device 0's context current on a thread that has none.
void attach_thread();

// For calls that need CUDA started, but no context.
template <typename Body>
cudaError_t query(Body body, std::source_location where = std::source_location::current()) {
  return report(call([&] { must(cuInit(0)), body(); }, where));
}

// For calls that need a context. The body returns a driver result.
template <typename Body>
cudaError_t forward(Body body, std::source_location where = std::source_location::current()) {
  return query([&] { attach_thread(), must(body()); }, where);
}

}  // namespace dryrun
