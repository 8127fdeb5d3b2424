// No kernel runs, so a loop that waits for a kernel's result never ends. The limit ends it.
#pragma once

#include "dryrun/call.h"

namespace dryrun {

// What calls fail with once the limit is reached. A watchdog's timeout is the nearest real error.
inline constexpr CUresult kStopped = CUDA_ERROR_LAUNCH_TIMEOUT;

// Each throws kStopped past the limit. A loop may poll without launching, so the second counts
// copies, waits, allocations and loads. Between them, they bound the trace.
void spend_launch();
void spend_other_call();

bool has_stopped();

}  // namespace dryrun
