/* A stand-in for cuFFT on the library's own CPU transform. It takes packed, in-place, complex
 * transforms whose sizes are products of 2, 3 and 5, and refuses the rest.
 *
 * It asks for a work area as large as the data and leaves it full of NaN. It is built without the
 * sanitizers, for speed, but it moves whole buffers with memcpy, which they still check. */
#include "fft/cpu/transform/transform.h"
#include "internal/cpu/reals.h"
#include "tests/shim/shim.h"

#include <cufft.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLANS = 4096 };

typedef struct Plan {
    bool allocates;
    olaconv_dtype dtype;
    int64_t points, batch;
    Transform *transform; /* NULL until the plan is made */
    void *scratch;
    void *work_area, *own_work_area;
} Plan;

/* By handle, from 1. As with cuFFT, one plan serves one thread at a time. */
static Plan *plans[MAX_PLANS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static Plan *plan_of(cufftHandle handle) {
    return handle > 0 && handle < MAX_PLANS ? plans[handle] : NULL;
}

static size_t data_bytes(const Plan *plan) {
    return (size_t)(plan->batch * plan->points * element_bytes(plan->dtype));
}

cufftResult cufftCreate(cufftHandle *handle) {
    pthread_mutex_lock(&lock);
    cufftHandle vacant = 1;
    while (vacant < MAX_PLANS && plans[vacant])
        vacant++;
    Plan *plan = vacant < MAX_PLANS ? calloc(1, sizeof *plan) : NULL;
    if (plan) {
        plan->allocates = true;
        plans[vacant] = plan;
        *handle = vacant;
    }
    pthread_mutex_unlock(&lock);
    return plan ? CUFFT_SUCCESS : CUFFT_ALLOC_FAILED;
}

cufftResult cufftDestroy(cufftHandle handle) {
    Plan *plan = plan_of(handle);
    if (!plan)
        return CUFFT_INVALID_PLAN;
    pthread_mutex_lock(&lock);
    plans[handle] = NULL;
    pthread_mutex_unlock(&lock);
    transform_destroy(plan->transform);
    free(plan->scratch);
    free(plan->own_work_area);
    free(plan);
    return CUFFT_SUCCESS;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
    Plan *plan = plan_of(handle);
    if (!plan)
        return CUFFT_INVALID_PLAN;
    plan->allocates = allocates != 0;
    return CUFFT_SUCCESS;
}

static bool is_smooth(long long size) {
    for (int factor = 2; factor <= 5; factor++)
        while (size > 1 && size % factor == 0)
            size /= factor;
    return size == 1;
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long *sizes,
                                long long *input_embedding, long long input_stride,
                                long long input_distance, long long *output_embedding,
                                long long output_stride, long long output_distance, cufftType type,
                                long long batch, size_t *work_bytes) {
    /* Without embeddings cuFFT ignores these. */
    (void)input_stride, (void)input_distance, (void)output_stride, (void)output_distance;
    Plan *plan = plan_of(handle);
    if (!plan || plan->transform)
        return CUFFT_INVALID_PLAN;
    if (input_embedding || output_embedding || (type != CUFFT_C2C && type != CUFFT_Z2Z))
        return CUFFT_NOT_SUPPORTED;
    if (rank < 1 || rank > AXES || batch < 1)
        return CUFFT_INVALID_SIZE;

    TransformShape shape = {.dtype = type == CUFFT_C2C ? OLACONV_C64 : OLACONV_C128,
                            .size = {1, 1, 1}};
    plan->points = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 1 || !is_smooth(sizes[axis]))
            return CUFFT_INVALID_SIZE;
        shape.size[AXES - rank + axis] = sizes[axis];
        plan->points = saturating_product(plan->points, sizes[axis]);
    }
    if (saturating_product(plan->points, batch) > INT32_MAX)
        return CUFFT_ALLOC_FAILED;
    plan->dtype = shape.dtype;
    plan->batch = batch;
    *work_bytes = data_bytes(plan);

    plan->transform = transform_create(&shape);
    plan->scratch = malloc((size_t)larger(transform_scratch_bytes(&shape), 1));
    if (plan->allocates) {
        plan->own_work_area =
            calloc((size_t)(batch * plan->points), (size_t)element_bytes(plan->dtype));
        plan->work_area = plan->own_work_area;
    }
    const bool complete = plan->transform && plan->scratch && (plan->work_area || !plan->allocates);
    return complete ? CUFFT_SUCCESS : CUFFT_ALLOC_FAILED;
}

cufftResult cufftSetWorkArea(cufftHandle handle, void *work_area) {
    Plan *plan = plan_of(handle);
    if (!plan)
        return CUFFT_INVALID_PLAN;
    plan->work_area = work_area;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
    (void)stream;
    return plan_of(handle) ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

/* Each array is a matrix of `rows` by `columns` reals: [point][part] or, planar, [part][point]. */
static void transpose_arrays(const Plan *plan, void *data, int64_t rows, int64_t columns) {
    memcpy(plan->work_area, data, data_bytes(plan));
    for (int64_t start = 0; start < plan->batch * rows * columns; start += rows * columns)
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < columns; column++)
                write_real(data, plan->dtype, start + column * rows + row,
                           read_real(plan->work_area, plan->dtype, start + row * columns + column));
}

static cufftResult execute(cufftHandle handle, olaconv_dtype dtype, void *data, const void *output,
                           int direction) {
    const Plan *plan = plan_of(handle);
    if (!plan || !plan->transform || !plan->scratch || plan->dtype != dtype)
        return CUFFT_INVALID_PLAN;
    if (!plan->work_area)
        return CUFFT_NO_WORKSPACE;
    const uintptr_t addresses = (uintptr_t)data | (uintptr_t)plan->work_area;
    if (!data || addresses % (uintptr_t)element_bytes(dtype) != 0 ||
        (direction != CUFFT_FORWARD && direction != CUFFT_INVERSE))
        return CUFFT_INVALID_VALUE;
    if (output != data)
        return CUFFT_NOT_SUPPORTED;

    transpose_arrays(plan, data, plan->points, 2);
    transform_run(plan->transform,
                  direction == CUFFT_FORWARD ? TRANSFORM_FORWARD : TRANSFORM_INVERSE, data,
                  plan->batch, plan->scratch);
    transpose_arrays(plan, data, 2, plan->points);
    memset(plan->work_area, POISON, data_bytes(plan));
    return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle handle, cufftComplex *input, cufftComplex *output,
                         int direction) {
    return execute(handle, OLACONV_C64, input, output, direction);
}

cufftResult cufftExecZ2Z(cufftHandle handle, cufftDoubleComplex *input, cufftDoubleComplex *output,
                         int direction) {
    return execute(handle, OLACONV_C128, input, output, direction);
}
