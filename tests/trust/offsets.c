/* Small problems whose slices lie so far apart that an offset of 32 bits cannot reach them. Only
 * the slices are touched, so this is quick, and on the host it takes almost no memory. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#include "runtime/cuda/gpu.h"
#include "tests/support/trial.h"

#include <math.h>
#include <sys/mman.h>

/* In elements. A slice's window, which is as long as the packed tensor, must fit in the slack. */
static const int64_t DISTANCE = INT64_C(1) << 31, SLACK = 1 << 16;

static const Shape shapes[] = {
    {.size = {50}, .taps = {7}, .batch = 2, .groups = 2},
    {.size = {9, 12}, .taps = {5, 7}, .batch = 2, .groups = 2},
    {.size = {9, 12}, .taps = {3, 5}, .batch = 2, .inputs = 3, .outputs = 10},
    {.size = {4, 5, 8}, .taps = {3, 3, 3}, .batch = 2, .groups = 2},
};

typedef struct Expanse {
    float *input, *output;
    bool is_on_device;
} Expanse;

static int64_t expanse_bytes(void) {
    return (DISTANCE + SLACK) * (int64_t)sizeof(float);
}

static float *reserve(bool is_on_device) {
    void *memory = NULL;
    if (!is_on_device)
        memory = mmap(NULL, (size_t)expanse_bytes(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (is_on_device ? gpu_allocate(&memory, expanse_bytes()) != OLACONV_OK : memory == MAP_FAILED)
        cr_skip_test("there is no room for two arrays of 2^31 samples");
    return memory;
}

static void release(float *memory, bool is_on_device) {
    if (is_on_device)
        gpu_release(memory);
    else
        munmap(memory, (size_t)expanse_bytes());
}

static void copy_floats(const Expanse *expanse, void *to, const void *from, int64_t count) {
    if (expanse->is_on_device) {
        ASSERT_OK(gpu_copy(to, from, count * (int64_t)sizeof(float), NULL));
        ASSERT_OK(gpu_wait_for_all());
    } else {
        memcpy(to, from, (size_t)count * sizeof(float));
    }
}

/* Puts the last slice along dimension `d` at DISTANCE or just beyond. */
static olaconv_tensor spread(olaconv_tensor tensor, int d) {
    tensor.stride[d] = round_up(divide_up(DISTANCE, tensor.shape[d] - 1), 4);
    return tensor;
}

/* A copy of the whole packed tensor at this offset has `slice` where the spread tensor has it. */
static int64_t window_of(const olaconv_tensor *packed, int d, int64_t slice) {
    return slice * (spread(*packed, d).stride[d] - packed->stride[d]);
}

static void fill_windows(const Expanse *expanse, float *memory, const Buffer *buffer, int d) {
    for (int64_t slice = 0; slice < buffer->tensor.shape[d]; slice++)
        copy_floats(expanse, memory + window_of(&buffer->tensor, d, slice), buffer_data(buffer),
                    buffer_reals(buffer));
}

/* `trial` has run on packed tensors, and holds the right output. False if the solver declines. */
static bool check_spread(const Trial *trial, const Expanse *expanse, int d) {
    static float window[4096];
    const olaconv_tensor *output = &trial->problem.output;
    const int64_t count = tensor_count(output);
    cr_assert(count <= LENGTH_OF(window));
    fill_windows(expanse, expanse->input, &trial->input, d);
    for (int64_t i = 0; i < count; i++)
        window[i] = NAN;
    for (int64_t slice = 0; slice < output->shape[d]; slice++)
        copy_floats(expanse, expanse->output + window_of(output, d, slice), window, count);

    olaconv_problem problem = trial->problem;
    problem.input = spread(problem.input, d);
    problem.output = spread(problem.output, d);
    const olaconv_options options = trial_options(trial);
    const olaconv_weights weights = trial_weights(trial);
    const olaconv_status status =
        olaconv_convolve(&problem, &options, expanse->input, &weights, expanse->output);
    if (status == OLACONV_ERROR_UNSUPPORTED)
        return false;
    TRIAL_OK(trial, status);

    for (int64_t slice = 0; slice < output->shape[d]; slice++) {
        copy_floats(expanse, window, expanse->output + window_of(output, d, slice), count);
        for (int64_t i = 0; i < count; i++) {
            const double expected = buffer_get(&trial->output, i);
            TRIAL_ASSERT(trial,
                         i / output->stride[d] % output->shape[d] != slice ||
                             fabs(window[i] - expected) < 1e-4,
                         "spread along dimension %d, output %d is %.9g, not %.9g", d, (int)i,
                         window[i], expected);
        }
    }
    return true;
}

SOLVER_TEST(memory, offsets_pass_2_to_the_31) {
    const bool is_on_device = solver->backend == OLACONV_BACKEND_CUDA;
    const Expanse expanse = {reserve(is_on_device), reserve(is_on_device), is_on_device};
    int checked = 0;
    for (int i = 0; i < LENGTH_OF(shapes); i++) {
        Trial trial = trial_of(solver, problem_of(shapes[i]));
        if (!trial_open(&trial))
            continue;
        trial_run(&trial);
        trial_verify(&trial);
        for (int d = 0; d < trial.problem.input.rank; d++)
            checked += check_spread(&trial, &expanse, d);
        trial_close(&trial);
    }
    cr_assert(checked > 0, "%s declined every shape: %s", solver->name, olaconv_last_error());
    release(expanse.input, is_on_device);
    release(expanse.output, is_on_device);
}
