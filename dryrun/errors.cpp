// The names and wordings of error codes.
#include <cuda_runtime_api.h>

#include "dryrun/call.h"
#include "dryrun/limit.h"

namespace dryrun {
namespace {

const char* name_of(int code) {
  switch (code) {
#define ERROR_CODE(name) \
  case name:             \
    return #name;
#include "error_codes.inc"
#undef ERROR_CODE
    default:
      return nullptr;
  }
}

// Programs match on these few wordings. For the rest, the name says as much.
const char* wording_of(int code) {
  if (code == kStopped && has_stopped()) return "the dry run has reached its limit of launches";
  switch (code) {
    case CUDA_SUCCESS:
      return "no error";
    case CUDA_ERROR_INVALID_VALUE:
      return "invalid argument";
    case CUDA_ERROR_OUT_OF_MEMORY:
      return "out of memory";
    case CUDA_ERROR_INVALID_CONTEXT:
      return "invalid device context";
    case CUDA_ERROR_INVALID_HANDLE:
      return "invalid resource handle";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      return "an illegal memory access was encountered";
    case CUDA_ERROR_NOT_SUPPORTED:
      return "operation not supported";
    default:
      return name_of(code);
  }
}

void give(const char* text, const char** result) {
  out(result) = text;
  require(text != nullptr);
}

const char* or_unknown(const char* text) { return text ? text : "unrecognized error code"; }

}  // namespace

DRYRUN_API CUresult cuGetErrorName(CUresult code, const char** name) {
  return call([&] { give(name_of(code), name); });
}

DRYRUN_API CUresult cuGetErrorString(CUresult code, const char** wording) {
  return call([&] { give(wording_of(code), wording); });
}

// torch subscribes to the driver's error log. Ours is always empty.
DRYRUN_API CUresult cuLogsRegisterCallback(CUlogsCallback, void*, CUlogsCallbackHandle* handle) {
  if (handle) *handle = nullptr;
  return CUDA_SUCCESS;
}

DRYRUN_API CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle) { return CUDA_SUCCESS; }

DRYRUN_API const char* cudaGetErrorName(cudaError_t code) { return or_unknown(name_of(code)); }

DRYRUN_API const char* cudaGetErrorString(cudaError_t code) { return or_unknown(wording_of(code)); }

}  // namespace dryrun
