// submit(), for every launch that comes from Python: without the GIL, timed and counted.
#pragma once

#include "bindings/native/telemetry/profile.h"
#include "launcher/submit.h"

namespace kernlaunch {

// `make_request` runs without the GIL too, so it may call the driver.
template <typename MakeRequest>
[[gnu::always_inline]] inline void submit_counted(Counters& counters, MakeRequest make_request) {
  {
    const WithoutGil unlocked;
    const LaunchRequest request = make_request();
    const Span::Driver timer(counters);
    submit(request);
  }
  increment(counters.launches);
}

}  // namespace kernlaunch
