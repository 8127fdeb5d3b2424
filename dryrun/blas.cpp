// The cuBLAS calls behind torch's matrix products. The real library needs the driver's private
// tables, so these stand in for it: products are recorded by name, and settings are ignored.
// They read few of their arguments, and so declare only those.
#include "dryrun/call.h"
#include "dryrun/trace.h"

namespace dryrun {
namespace {

constexpr int kSuccess = 0;

int record_product(const char* name) {
  Record().text("event", "library_launch").text("kernel", name).write();
  return kSuccess;
}

}  // namespace

#define PRODUCT(name) \
  DRYRUN_API int name() { return record_product(#name); }
#define SETTING(name) \
  DRYRUN_API int name() { return kSuccess; }
#define DEFAULT_MODE(name) \
  DRYRUN_API int name(void*, int* mode) { return *mode = 0, kSuccess; }

PRODUCT(cublasDdot_v2)
PRODUCT(cublasDgemm_v2)
PRODUCT(cublasDgemmStridedBatched)
PRODUCT(cublasDgemv_v2)
PRODUCT(cublasDotEx)
PRODUCT(cublasGemmEx)
PRODUCT(cublasGemmStridedBatchedEx)
PRODUCT(cublasLtMatmul)
PRODUCT(cublasSdot_v2)
PRODUCT(cublasSgemm_v2)
PRODUCT(cublasSgemmEx)
PRODUCT(cublasSgemmStridedBatched)
PRODUCT(cublasSgemv_v2)
SETTING(cublasDestroy_v2)
SETTING(cublasSetMathMode)
SETTING(cublasSetPointerMode_v2)
SETTING(cublasSetSmCountTarget)
SETTING(cublasSetStream_v2)
SETTING(cublasSetWorkspace_v2)
DEFAULT_MODE(cublasGetMathMode)
DEFAULT_MODE(cublasGetPointerMode_v2)

// Zeros, which the real library reports as an uninitialised handle if another call gives it one.
DRYRUN_API int cublasCreate_v2(void** handle) {
  static char zeros[1 << 16];
  *handle = zeros;
  return kSuccess;
}

DRYRUN_API int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int,
                                              void*, int* found) {
  *found = 1;
  return kSuccess;
}

}  // namespace dryrun
