// torch's profiler times kernels through CUPTI, which here says that it cannot start. The real
// library would overflow its stack on finding no private tables in the driver. The profiler then
// records the host's side alone.
#include "dryrun/library_call.h"

namespace dryrun {

#define UNAVAILABLE(name) \
  DRYRUN_API int name() { return /* CUPTI_ERROR_NOT_INITIALIZED */ 15; }

UNAVAILABLE(cuptiActivityDisable)
UNAVAILABLE(cuptiActivityEnable)
UNAVAILABLE(cuptiActivityEnableCudaEventDeviceTimestamps)
UNAVAILABLE(cuptiActivityEnableDriverApi)
UNAVAILABLE(cuptiActivityEnableRuntimeApi)
UNAVAILABLE(cuptiActivityFlushAll)
UNAVAILABLE(cuptiActivityGetNextRecord)
UNAVAILABLE(cuptiActivityGetNumDroppedRecords)
UNAVAILABLE(cuptiActivityPopExternalCorrelationId)
UNAVAILABLE(cuptiActivityPushExternalCorrelationId)
UNAVAILABLE(cuptiActivityRegisterCallbacks)
UNAVAILABLE(cuptiActivityRegisterTimestampCallback)
UNAVAILABLE(cuptiActivitySetAttribute)
UNAVAILABLE(cuptiEnableCallback)
UNAVAILABLE(cuptiEnableDomain)
UNAVAILABLE(cuptiFinalize)
UNAVAILABLE(cuptiGetCallbackName)
UNAVAILABLE(cuptiGetVersion)
UNAVAILABLE(cuptiSubscribe)
UNAVAILABLE(cuptiUnsubscribe)

DRYRUN_API int cuptiGetResultString(int, const char** text) {
  return answer(text, "CUPTI has nothing to measure in a dry run");
}

}  // namespace dryrun
