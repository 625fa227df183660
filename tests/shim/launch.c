/* Checks a launch against the device's limits, then runs its blocks one after another. */
#include "tests/shim/shim.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

uint3 threadIdx, blockIdx, blockDim, gridDim;

/* The dynamic shared memory that cudaFuncSetAttribute has allowed a kernel. */
typedef struct Allowance {
    struct Allowance *next;
    KernelAddress kernel;
    size_t bytes;
} Allowance;

/* Held for a whole launch, so it also guards the scheduler and shared memory. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Allowance *allowances;
static unsigned launch_count;

void shim_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(stderr, "CPU shim: block (%u, %u, %u), thread (%u, %u, %u): ", blockIdx.x,
                  blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    abort();
}

static Allowance *allowance_of(KernelAddress kernel) {
    Allowance *allowance = allowances;
    while (allowance && allowance->kernel != kernel)
        allowance = allowance->next;
    return allowance;
}

static Allowance *add_allowance(KernelAddress kernel) {
    Allowance *allowance = malloc(sizeof *allowance);
    if (allowance) {
        *allowance = (Allowance){.next = allowances, .kernel = kernel};
        allowances = allowance;
    }
    return allowance;
}

cudaError_t shim_allow_shared_bytes(KernelAddress kernel, int bytes) {
    if (bytes < 0 || (size_t)bytes > shim_device.sharedMemPerBlockOptin)
        return shim_refuse(cudaErrorInvalidValue);
    pthread_mutex_lock(&lock);
    Allowance *allowance = allowance_of(kernel);
    if (!allowance)
        allowance = add_allowance(kernel);
    if (allowance)
        allowance->bytes = (size_t)bytes;
    pthread_mutex_unlock(&lock);
    return allowance ? cudaSuccess : shim_refuse(cudaErrorMemoryAllocation);
}

static uint64_t volume(uint3 box) {
    return (uint64_t)box.x * box.y * box.z;
}

static bool is_within(uint3 box, const int limit[3]) {
    return box.x <= (unsigned)limit[0] && box.y <= (unsigned)limit[1] &&
           box.z <= (unsigned)limit[2] && volume(box) > 0;
}

static cudaError_t check_launch(const ShimLaunch *launch) {
    if (!is_within(launch->grid, shim_device.maxGridSize) ||
        !is_within(launch->block, shim_device.maxThreadsDim) ||
        volume(launch->block) > MAX_BLOCK_THREADS)
        return shim_refuse(cudaErrorInvalidConfiguration);
    const Allowance *allowance = allowance_of(launch->kernel);
    if (launch->shared_bytes > (allowance ? allowance->bytes : shim_device.sharedMemPerBlock))
        return shim_refuse(cudaErrorInvalidValue);
    return cudaSuccess;
}

/* Code that leans on an order must fail in the other one. So the order of threads turns round with
 * each block, and both it and the order of blocks with each launch. */
static void run_grid(const ShimLaunch *launch, bool backwards) {
    gridDim = launch->grid;
    blockDim = launch->block;
    shared_memory_open(launch->shared_bytes);
    const uint64_t blocks = volume(gridDim);
    for (uint64_t turn = 0; turn < blocks; turn++) {
        const uint64_t block = backwards ? blocks - 1 - turn : turn, row = block / gridDim.x;
        blockIdx = (uint3){(unsigned)(block % gridDim.x), (unsigned)(row % gridDim.y),
                           (unsigned)(row / gridDim.y)};
        shim_run_block(launch, backwards != (block % 2 != 0));
    }
    shared_memory_close();
}

cudaError_t shim_launch(const ShimLaunch *launch) {
    pthread_mutex_lock(&lock);
    const cudaError_t error = check_launch(launch);
    if (error == cudaSuccess)
        run_grid(launch, launch_count++ % 2 != 0);
    pthread_mutex_unlock(&lock);
    return error;
}
