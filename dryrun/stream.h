// Streams, events and capture. Work is done when it is queued, and a made-up clock times it.
#pragma once

#include "dryrun/call.h"
#include "dryrun/device.h"
#include "dryrun/graph.h"

namespace dryrun {

// Checks that `stream` can take work that lasts this long. Returns the graph that captures the
// work, to which the caller adds a node, or null when the work is to be done now.
Graph* enqueue(CUstream stream, double milliseconds = 0.01);

Context& stream_context(CUstream stream);
inline int stream_device(CUstream stream) { return stream_context(stream).device; }

CUstream create_green_stream(Context& context, int priority);
void invalidate_captures_in(const Context& context);

// For calls that the driver bars while a capture is under way.
void forbid_during_capture();

// cuda.h is silent here, and Triton says that unloading ruins a capture. To be safe, no mode
// excuses it on the capturing thread.
void forbid_unloading_during_capture();

// The form from CUDA 11.3, which the header no longer declares.
DRYRUN_API CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** dependencies, std::size_t* count);

}  // namespace dryrun
