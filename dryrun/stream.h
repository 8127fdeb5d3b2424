// Streams, events and capture. Work is done when it is queued, and a made-up clock times it.
#pragma once

#include <memory>
#include <vector>

#include "dryrun/call.h"
#include "dryrun/handles.h"

namespace dryrun {

struct UserObject;

struct Graph {
  std::vector<CUfunction> kernels;
  std::size_t nodes = 0;
  double milliseconds = 0;
  std::vector<std::shared_ptr<UserObject>> owned;
};
using Graphs = Handles<CUgraph, Graph>;

// Checks that `stream` can take work that lasts this long. Returns the graph that captures the
// work, or null when the work is to be done now.
Graph* enqueue(CUstream stream, double milliseconds = 0.01);

int stream_device(CUstream stream);

// For calls that the driver bars while a capture is under way.
void forbid_during_capture();

// The form from CUDA 11.3, which the header no longer declares.
DRYRUN_API CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** dependencies, std::size_t* count);

}  // namespace dryrun
