/* kernlaunch: checked, fast launches of any CUDA kernel. Link with -lkernlaunch.
 *
 * It needs no CUDA header and no toolkit. The driver is opened when a module is first loaded.
 * Every function may be called from any thread. None throws: one that can fail returns a status,
 * and kernlaunch_last_error() then says why. On failure, a result pointer is set to NULL.
 */
#ifndef KERNLAUNCH_H
#define KERNLAUNCH_H

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* It rises whenever a function or a field is added. Fields are added only at the end of a struct.
 */
#define KERNLAUNCH_ABI_VERSION 1

/* That of the library which is loaded. A program can run on one at least as high as its header's.
 */
uint32_t kernlaunch_abi_version(void);

typedef enum kernlaunch_status {
  KERNLAUNCH_OK = 0,
  KERNLAUNCH_INVALID_ARGUMENT = 1, /* nothing was launched */
  KERNLAUNCH_INVALID_IMAGE = 2,
  KERNLAUNCH_NOT_FOUND = 3, /* no such kernel, or more than one */
  KERNLAUNCH_NO_DRIVER = 4,
  KERNLAUNCH_DRIVER_ERROR = 5,
  KERNLAUNCH_DEVICE_LOST = 6,  /* an earlier launch may be the cause; the process must restart */
  KERNLAUNCH_OUT_OF_MEMORY = 7 /* on the host */
} kernlaunch_status;

/* Why this thread's last failed call failed. Valid until its next failure. */
const char* kernlaunch_last_error(void);

/* ---- Inspecting. This needs no GPU and no driver. ---- */

typedef struct kernlaunch_param {
  uint32_t size;
  int32_t align;    /* -1 where the image does not say */
  int32_t offset;   /* -1 where the image does not say */
  const char* kind; /* "pointer", "int32", "float32", ..., or NULL where the image does not say */
} kernlaunch_param;

/* Bounds are zero where the image sets none. */
typedef struct kernlaunch_signature {
  const char* name;
  const kernlaunch_param* params;
  size_t param_count;
  uint32_t max_threads;
  uint32_t required_block[3];
  uint32_t required_cluster[3];
  uint32_t max_cluster_blocks;
  int needs_cluster;
  int grid_counts_clusters;
} kernlaunch_signature;

typedef struct kernlaunch_signatures {
  const kernlaunch_signature* kernels; /* sorted by name */
  size_t count;
} kernlaunch_signatures;

/* Reads PTX, a cubin, a fatbin or NVPTX LLVM IR. The image need not outlive the call. */
kernlaunch_status kernlaunch_inspect(const void* image, size_t size,
                                     const kernlaunch_signatures** result);
void kernlaunch_signatures_free(const kernlaunch_signatures* signatures);

/* NULL past the end. Unlike indexing, these stay right on a later library, whose structs may be
 * larger. */
const kernlaunch_signature* kernlaunch_signature_at(const kernlaunch_signatures* signatures,
                                                    size_t index);
const kernlaunch_param* kernlaunch_param_at(const kernlaunch_signature* signature, size_t index);

/* ---- Loading and launching. ---- */

typedef struct kernlaunch_module kernlaunch_module;
typedef struct kernlaunch_plan kernlaunch_plan;

/* Loads PTX, a cubin or a fatbin, for use on any device. The image need not outlive the call.
 * A thread with no current context is given device 0's primary context. */
kernlaunch_status kernlaunch_load(const void* image, size_t size, kernlaunch_module** result);

/* Makes no driver call, and so is safe during a capture. Once no plan or CUDA graph needs the code,
 * it is unloaded by kernlaunch_synchronize(), or by a load when 64 modules or 64 MB are waiting. */
void kernlaunch_module_free(kernlaunch_module* module);

typedef struct kernlaunch_dim3 {
  uint32_t x, y, z;
} kernlaunch_dim3;

/* Start from zeros. A block or cluster of all zeros means the one that the kernel requires. */
typedef struct kernlaunch_options {
  kernlaunch_dim3 block;
  kernlaunch_dim3 cluster;
  uint32_t shared_bytes; /* dynamic shared memory; the kernel's limit is raised as needed */
  int cooperative;
  int pdl; /* programmatic dependent launch */
} kernlaunch_options;

/* Checks the options against the kernel's bounds. `name` is its own, or its C++ name. The size
 * tells the library which fields the caller's options have. */
kernlaunch_status kernlaunch_plan_create_sized(const kernlaunch_module* module, const char* name,
                                               const kernlaunch_options* options,
                                               size_t options_size, kernlaunch_plan** result);
static inline kernlaunch_status kernlaunch_plan_create(const kernlaunch_module* module,
                                                       const char* name,
                                                       const kernlaunch_options* options,
                                                       kernlaunch_plan** result) {
  return kernlaunch_plan_create_sized(module, name, options, sizeof *options, result);
}
void kernlaunch_plan_free(kernlaunch_plan* plan);

/* Valid for as long as the plan. */
const kernlaunch_signature* kernlaunch_plan_signature(const kernlaunch_plan* plan);

typedef struct kernlaunch_arg {
  const void* value;
  size_t size;
} kernlaunch_arg;

/* An initialiser for the argument that a variable holds. */
#define KERNLAUNCH_ARG(variable) {&(variable), sizeof(variable)}

/* Queues a launch on `stream`, a CUstream or cudaStream_t, after checking the number of arguments
 * and the size of each. The values have been copied when it returns. The grid counts blocks, or
 * clusters where the signature says so. Give all three sizes: a z of zero beside
 * another size, as {8} has, is refused. Any other grid with a zero in it launches nothing. */
kernlaunch_status kernlaunch_launch(const kernlaunch_plan* plan, kernlaunch_dim3 grid, void* stream,
                                    const kernlaunch_arg* args, size_t count);

/* Waits for the current context's work, and unloads freed modules that were waiting for it. */
kernlaunch_status kernlaunch_synchronize(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */
#endif
