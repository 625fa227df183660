/* The few functions of CUDA's driver that can be called without starting CUDA or making a context.
 * The library never loads the driver itself: it finds it if the program or the runtime has. */
#ifndef OLACONV_RUNTIME_CUDA_DRIVER_H
#define OLACONV_RUNTIME_CUDA_DRIVER_H

#include "runtime/error.h"

BEGIN_C_LINKAGE

struct CUctx_st;
struct CUgraph_st;
struct CUuserObject_st;

/* With the signatures of cuda.h, which a build without CUDA lacks. Each returns 0 on success, and
 * fails before CUDA has started and in a forked child. */
typedef struct Driver {
    int (*pointer_attributes)(unsigned count, const int *attributes, void **values,
                              unsigned long long pointer);
    int (*current_context)(struct CUctx_st **context);
    int (*set_context)(struct CUctx_st *context);
    int (*context_device)(int *ordinal);
    int (*device_count)(int *count);
    int (*primary_context_state)(int ordinal, unsigned *flags, int *is_active);
    int (*capture_info)(struct CUstream_st *stream, int *status, uint64_t *id,
                        struct CUgraph_st **graph, void *dependencies, size_t *dependency_count);
    int (*create_user_object)(struct CUuserObject_st **object, void *context,
                              void (*destroy)(void *context), unsigned references, unsigned flags);
    int (*retain_user_object)(struct CUgraph_st *graph, struct CUuserObject_st *object,
                              unsigned references, unsigned flags);
    int (*context_id)(struct CUctx_st *context, unsigned long long *id); /* NULL before CUDA 12 */
} Driver;

/* NULL if it is not loaded, or is older than CUDA 11.3. Until it has been found, this takes the
 * dynamic linker's lock. */
const Driver *driver_if_loaded(void);

END_C_LINKAGE

#endif
