#include "launcher/error.h"

#include "launcher/driver.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

bool is_fatal(CUresult code) {
  switch (code) {
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
      return true;
    default:
      return false;
  }
}

std::string describe(CUresult code, std::string_view detail) {
  const char* wording = nullptr;
  driver().GetErrorString(code, &wording);
  return concat(wording ? wording : "unknown error", " (", code, "): ", detail,
                is_fatal(code) ? ". An earlier launch may be the cause, and the process "
                                 "must restart before it can use CUDA again"
                               : "");
}

}  // namespace

DriverError::DriverError(CUresult code, std::string_view detail)
    : std::runtime_error(describe(code, detail)), code_(code), detail_(detail) {}

bool DriverError::ruins_context() const { return is_fatal(code_); }

void throw_driver_error(CUresult code, std::string_view detail) { throw DriverError(code, detail); }

}  // namespace kernlaunch
