// The one way to the driver. Triton, the Python API and the C API each build a request.
#pragma once

#include "launcher/lifetime.h"
#include "launcher/plan.h"

namespace kernlaunch {

// One launch. It refers to its parts, which the caller keeps until submit() returns.
struct LaunchRequest {
  CUfunction function;
  const LaunchPlan& plan;
  const FrameLayout& layout;
  Word* frame;
  Grid grid;
  CUstream stream;
  Capture capture{};         // that of `stream`, where it has been asked for
  Resource* code = nullptr;  // stays loaded until the launch has run, or its graph is gone
};

// The frame has been copied when this returns. It may block on a full queue. Throws DriverError.
void submit(const LaunchRequest& request);

}  // namespace kernlaunch
