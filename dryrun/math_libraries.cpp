// The cuBLAS and cuFFT calls behind torch's matrix products and transforms.
#include "dryrun/library_call.h"
#include "dryrun/limit.h"
#include "dryrun/trace.h"

namespace dryrun {

bool record_library_call(const char* name) {
  const auto record = [&] {
    spend_launch();
    Record().text("event", "library_launch").text("kernel", name).write();
  };
  return call(record) == CUDA_SUCCESS;
}

#define PRODUCT(name) WORK(name, /* CUBLAS_STATUS_EXECUTION_FAILED */ 13)
#define IN_EACH_TYPE(name) \
  PRODUCT(cublasS##name) PRODUCT(cublasD##name) PRODUCT(cublasC##name) PRODUCT(cublasZ##name)

IN_EACH_TYPE(gemm_v2)
IN_EACH_TYPE(gemmStridedBatched)
IN_EACH_TYPE(gemv_v2)
IN_EACH_TYPE(trsm_v2)
IN_EACH_TYPE(trsmBatched)
PRODUCT(cublasCdotc_v2)
PRODUCT(cublasCdotu_v2)
PRODUCT(cublasDdot_v2)
PRODUCT(cublasDotEx)
PRODUCT(cublasGemmEx)
PRODUCT(cublasGemmStridedBatchedEx)
PRODUCT(cublasLtMatmul)
PRODUCT(cublasSdot_v2)
PRODUCT(cublasSgemmEx)
PRODUCT(cublasZdotc_v2)
PRODUCT(cublasZdotu_v2)
SETTING(cublasDestroy_v2)
SETTING(cublasSetMathMode)
SETTING(cublasSetPointerMode_v2)
SETTING(cublasSetSmCountTarget)
SETTING(cublasSetStream_v2)
SETTING(cublasSetWorkspace_v2)

DRYRUN_API int cublasCreate_v2(void** handle) { return answer(handle, library_handle()); }
DRYRUN_API int cublasGetMathMode(void*, int* mode) { return answer(mode, 0); }
DRYRUN_API int cublasGetPointerMode_v2(void*, int* mode) { return answer(mode, 0); }

DRYRUN_API int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int,
                                              void*, int* found) {
  return answer(found, 1);
}

WORK(cufftXtExec, /* CUFFT_EXEC_FAILED */ 6)
SETTING(cufftDestroy)
SETTING(cufftSetAutoAllocation)
SETTING(cufftSetStream)
SETTING(cufftSetWorkArea)

DRYRUN_API int cufftCreate(int* plan) { return answer(plan, 1); }

DRYRUN_API int cufftXtMakePlanMany(int, int, void*, void*, long long, long long, int, void*,
                                   long long, long long, int, long long, std::size_t* workspace) {
  return answer(workspace, 0);
}

}  // namespace dryrun
