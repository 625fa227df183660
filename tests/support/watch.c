#include "tests/support/watch.h"

#include "runtime/cuda/gpu.h"

#include <errno.h>
#include <pthread.h>

_Thread_local Watch watch;

static bool is_due_to_fail(void) {
    if (watch.allocations_to_failure <= 0)
        return false;
    return --watch.allocations_to_failure == 0;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAPPED(result, name, parameters)                                                          \
    result real_##name parameters __asm__("__real_" #name);                                        \
    result wrapped_##name parameters __asm__("__wrap_" #name);                                     \
    result wrapped_##name parameters

#define COUNTED(counter, result, name, parameters, arguments)                                      \
    WRAPPED(result, name, parameters) {                                                            \
        watch.counter++;                                                                           \
        return real_##name arguments;                                                              \
    }

#define ALLOCATOR(counter, result, failure, name, parameters, arguments)                           \
    WRAPPED(result, name, parameters) {                                                            \
        watch.counter++;                                                                           \
        return is_due_to_fail() ? failure : real_##name arguments;                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define NO_ROOM FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "a planted lack of memory")

ALLOCATOR(host_calls, void *, NULL, malloc, (size_t bytes), (bytes))
ALLOCATOR(host_calls, void *, NULL, calloc, (size_t count, size_t bytes), (count, bytes))
ALLOCATOR(host_calls, void *, NULL, realloc, (void *memory, size_t bytes), (memory, bytes))
ALLOCATOR(host_calls, void *, NULL, aligned_alloc, (size_t alignment, size_t bytes),
          (alignment, bytes))
ALLOCATOR(host_calls, int, ENOMEM, posix_memalign, (void **memory, size_t alignment, size_t bytes),
          (memory, alignment, bytes))
ALLOCATOR(threads, int, EAGAIN, pthread_create,
          (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *),
           void *context),
          (thread, attributes, run, context))
ALLOCATOR(gpu_allocations, olaconv_status, NO_ROOM, gpu_pin, (void *memory, int64_t bytes),
          (memory, bytes))
COUNTED(host_calls, int, pthread_mutex_lock, (pthread_mutex_t * lock), (lock))
COUNTED(gpu_waits, olaconv_status, gpu_wait, (struct CUstream_st * stream), (stream))
COUNTED(gpu_waits, olaconv_status, gpu_event_wait, (struct CUevent_st * event), (event))
COUNTED(gpu_look_ups, int, gpu_in_use, (void), ())
COUNTED(gpu_look_ups, olaconv_status, gpu_enter, (int ordinal, GpuScope *scope), (ordinal, scope))

WRAPPED(olaconv_status, gpu_event_record, (struct CUevent_st * event, struct CUstream_st *stream)) {
    return watch.records_fail ? FAIL(OLACONV_ERROR_DEVICE, "a planted failure")
                              : real_gpu_event_record(event, stream);
}

WRAPPED(int, clock_gettime, (clockid_t clock, struct timespec *now)) {
    static _Thread_local time_t gain;
    const int error = real_clock_gettime(clock, now);
    if (clock == CLOCK_MONOTONIC_COARSE && watch.clock_races)
        now->tv_sec += ++gain;
    return error;
}

WRAPPED(olaconv_status, gpu_allocate, (void **memory, int64_t bytes)) {
    watch.gpu_allocations++;
    return watch.gpu_is_full || is_due_to_fail() ? NO_ROOM : real_gpu_allocate(memory, bytes);
}

#ifdef OLACONV_SHIM
/* What the shim allocates to run a kernel is not the library's. */
WRAPPED(int, shim_launch, (const void *launch)) {
    const int countdown = watch.allocations_to_failure;
    watch.allocations_to_failure = 0;
    const int error = real_shim_launch(launch);
    watch.allocations_to_failure = countdown;
    return error;
}
#endif
