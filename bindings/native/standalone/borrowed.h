// Other libraries' arrays, kept alive for a launch that their owners know nothing of.
#pragma once

#include <atomic>
#include <vector>

#include "bindings/native/cpython/objects.h"
#include "launcher/capture.h"

namespace kernlaunch {

using Borrowed = std::vector<nb::object>;

// Call after the launch. Keeps the arrays until it has run, or until its graph is gone.
void keep_until_done(Borrowed arrays, CUstream stream, const Capture& capture);

// Whether return_finished() may have anything to do.
inline std::atomic<bool> has_borrowed{false};

// Drops the arrays whose launches have run. That may free memory, so not for use in a capture.
void return_finished();

}  // namespace kernlaunch
