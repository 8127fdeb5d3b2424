// Every function of the driver and the runtime, as a weak symbol that refuses by name. Without
// these, a runtime function would fall through to the real runtime and fail far from its cause.
// This file sees no CUDA header, because these definitions ignore the real prototypes.

namespace dryrun {
int refuse_function(const char* name);
}

#define FUNCTION(name)                                                 \
  extern "C" __attribute__((weak, visibility("default"))) int name() { \
    return dryrun::refuse_function(#name);                             \
  }
#include "functions.inc"
