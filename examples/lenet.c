/* lenet [BATCH...]: a small network in float32, float16 and int8.
 *
 *     1x86x86 -> 7x7 filters -> 4x80x80 -> bias, ReLU, 2x2 max -> 4x40x40
 *             -> 7x7 filters -> 16x34x34 -> bias, ReLU, 2x2 max -> 16x17x17
 *
 * Each layer is one olaconv_execute. Between the layers the data comes back to the host as floats,
 * to be checked and quantised; that is not timed. A Machine is the GPU's memory and clock, or the
 * CPU's if there is no GPU. */
#include "bench/measure/half.h"
#include "bench/measure/machine.h"
#include "common.h"

#include <math.h>
#include <olaconv/verify.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 2, TAPS = 7, IMAGE_SIZE = 86, MAPS = 16, MAP_SIZE = 17 };
enum { IMAGE_PIXELS = IMAGE_SIZE * IMAGE_SIZE, MAX_TAPS = MAPS * 4 * TAPS * TAPS };
enum { CHECKED_IMAGES = 8 }; /* the reference is slow, so errors are those of the first few */

typedef struct Layer {
    int64_t in_channels, out_channels, size;
    float taps[MAX_TAPS], bias[MAPS];
    double *exact; /* the reference's output for the checked images */
} Layer;

static Layer layers[LAYERS] = {
    {.in_channels = 1, .out_channels = 4, .size = IMAGE_SIZE},
    {.in_channels = 4, .out_channels = MAPS, .size = 40},
};
static Machine machine;

/* Each has room for the largest batch of images, which no layer's output exceeds. */
static float *images, *activations;
static void *narrow; /* a layer's input or output as float16 or int8 */

/* ---- One layer ---- */

static size_t elements(const olaconv_tensor *tensor) {
    return (size_t)(tensor->shape[0] * tensor->stride[0]);
}

static olaconv_problem describe(const Layer *layer, olaconv_dtype dtype, int64_t batch) {
    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CORRELATE;
    problem.input =
        olaconv_packed(dtype, 4, (int64_t[]){batch, layer->in_channels, layer->size, layer->size});
    problem.filter =
        olaconv_packed(dtype, 4, (int64_t[]){layer->out_channels, layer->in_channels, TAPS, TAPS});
    problem.output.dtype = dtype == OLACONV_I8 ? OLACONV_F16 : dtype;
    problem.has_bias = 1;
    problem.activation = OLACONV_ACTIVATION_RELU;
    problem.pooling = OLACONV_POOLING_MAX;
    problem.pool_window[0] = problem.pool_window[1] = 2;
    check(olaconv_set_mode(&problem, OLACONV_VALID));
    return problem;
}

static void *reserve(size_t bytes) {
    void *buffer = machine.allocate(bytes);
    if (!buffer && bytes > 0)
        fail("no room for %zu bytes on %s", bytes, machine.name);
    return buffer;
}

static void *upload(const void *data, size_t bytes) {
    void *buffer = reserve(bytes);
    machine.copy(buffer, data, bytes);
    return buffer;
}

/* Neither pixels nor the outputs of a ReLU are negative. A zero point of -128 spends all 256 levels
 * on the range from 0 to the largest. */
static void quantise_input(olaconv_problem *problem, const float *input, int8_t *quantised) {
    size_t count = elements(&problem->input);
    float largest = 1e-6F; /* an input of zeros needs a scale too */
    for (size_t i = 0; i < count; i++)
        largest = input[i] > largest ? input[i] : largest;
    for (size_t i = 0; i < count; i++)
        quantised[i] = (int8_t)((int)(input[i] * (255 / largest) + 0.5F) - 128);
    problem->input_scale = largest / 255;
    problem->input_zero_point = -128;
}

static void *upload_input(olaconv_problem *problem, const float *input) {
    size_t count = elements(&problem->input);
    if (problem->input.dtype == OLACONV_I8)
        quantise_input(problem, input, narrow);
    if (problem->input.dtype == OLACONV_F16)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)narrow)[i] = half_of_float(input[i]);
    return upload(problem->input.dtype == OLACONV_F32 ? input : narrow,
                  olaconv_tensor_bytes(&problem->input));
}

static void download_activations(const olaconv_tensor *tensor, const void *output) {
    size_t count = elements(tensor);
    machine.copy(tensor->dtype == OLACONV_F32 ? activations : narrow, output,
                 olaconv_tensor_bytes(tensor));
    if (tensor->dtype == OLACONV_F16)
        for (size_t i = 0; i < count; i++)
            activations[i] = float_of_half(((uint16_t *)narrow)[i]);
}

static olaconv_weights upload_weights(const Layer *layer, const olaconv_problem *problem) {
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    if (problem->filter.dtype != OLACONV_I8) {
        uint16_t halves[MAX_TAPS];
        for (int i = 0; i < MAX_TAPS; i++)
            halves[i] = half_of_float(layer->taps[i]);
        weights.values = problem->filter.dtype == OLACONV_F16
                             ? upload(halves, sizeof halves)
                             : upload(layer->taps, sizeof layer->taps);
        weights.bias = upload(layer->bias, sizeof layer->bias); /* float in both cases */
        return weights;
    }
    int8_t taps[MAX_TAPS] = {0};
    float scales[MAPS] = {0};
    int32_t bias[MAPS] = {0}; /* added to the integer sum, and so in its units */
    olaconv_tensor wide = olaconv_packed(OLACONV_F32, 4, problem->filter.shape);
    check(olaconv_quantise(&wide, layer->taps, OLACONV_I8, taps, scales));
    for (int map = 0; map < layer->out_channels; map++)
        bias[map] = (int32_t)lround(layer->bias[map] / (problem->input_scale * scales[map]));
    weights.values = upload(taps, sizeof taps);
    weights.bias = upload(bias, sizeof bias);
    weights.scales = upload(scales, sizeof scales);
    return weights;
}

/* Gives the seconds that one execution takes, with the filter prepared and the data in place. */
static double execute(const olaconv_problem *problem, const void *input,
                      const olaconv_weights *weights, void *output) {
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = machine.backend;
    olaconv_plan *plan = NULL;
    olaconv_filter *filter = NULL;
    check(olaconv_plan_create(&plan, problem, &options));
    check(olaconv_filter_create(&filter, plan, weights, NULL));
    size_t workspace_size = olaconv_plan_workspace_size(plan);
    void *workspace = reserve(workspace_size);

    int repeats = machine.backend == OLACONV_BACKEND_CUDA ? 10 : 1;
    for (int run = 0; run <= repeats; run++) {
        check(olaconv_execute(plan, filter, input, output, workspace, workspace_size, NULL));
        if (run == 0) /* which only warms up */
            machine.record_time(0);
    }
    machine.record_time(1);
    double seconds = machine.seconds_between(0, 1) / repeats;

    machine.release(workspace);
    olaconv_filter_destroy(filter);
    olaconv_plan_destroy(plan);
    return seconds;
}

static double relative_error(const double *exact, size_t count) {
    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        error += (activations[i] - exact[i]) * (activations[i] - exact[i]);
        norm += exact[i] * exact[i];
    }
    return sqrt(error / norm);
}

/* Leaves the output in `activations`, and prints the time and the error. */
static void run_layer(const Layer *layer, olaconv_dtype dtype, int batch, const float *values) {
    olaconv_problem problem = describe(layer, dtype, batch);
    problem.memory = machine.memory;
    void *input = upload_input(&problem, values);
    olaconv_weights weights = upload_weights(layer, &problem);
    void *output = reserve(olaconv_tensor_bytes(&problem.output));

    double seconds = execute(&problem, input, &weights, output);
    download_activations(&problem.output, output);
    size_t checked = (batch < CHECKED_IMAGES ? batch : CHECKED_IMAGES) * problem.output.stride[0];
    printf(" %11.3f %8.1e", 1e3 * seconds, relative_error(layer->exact, checked));

    const void *buffers[] = {input, output, weights.values, weights.bias, weights.scales};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        machine.release((void *)buffers[i]);
}

/* ---- The network ---- */

static int strongest_map(int image) {
    const float *value = activations + (size_t)image * MAPS * MAP_SIZE * MAP_SIZE;
    float sums[MAPS] = {0};
    int strongest = 0;
    for (int map = 0; map < MAPS; map++) {
        for (int i = 0; i < MAP_SIZE * MAP_SIZE; i++)
            sums[map] += *value++;
        strongest = sums[map] > sums[strongest] ? map : strongest;
    }
    return strongest;
}

static void run_batch(int batch) {
    const olaconv_dtype dtypes[] = {OLACONV_F32, OLACONV_F16, OLACONV_I8};
    const char *const names[] = {"f32", "f16", "int8"};
    int *expected = allocate(batch, sizeof *expected);
    for (int type = 0; type < 3; type++) {
        printf("%6d %5s", batch, names[type]);
        run_layer(&layers[0], dtypes[type], batch, images);
        run_layer(&layers[1], dtypes[type], batch, activations);

        int agreed = 0, wins[MAPS] = {0}, winners = 0;
        for (int image = 0; image < batch; image++) {
            int map = strongest_map(image);
            if (dtypes[type] == OLACONV_F32)
                expected[image] = map;
            agreed += map == expected[image];
            winners += wins[map]++ == 0;
        }
        printf(" %9.2f%% %8d\n", 100.0 * agreed / batch, winners);
    }
    free(expected);
}

/* The network, in double precision, on the checked images. */
static void compute_exact(void) {
    const float *input = images;
    for (Layer *layer = layers; layer < layers + LAYERS; layer++) {
        olaconv_problem problem = describe(layer, OLACONV_F32, CHECKED_IMAGES);
        olaconv_weights weights = OLACONV_WEIGHTS_INIT;
        weights.values = layer->taps;
        weights.bias = layer->bias;
        layer->exact = allocate(elements(&problem.output), sizeof *layer->exact);
        check(olaconv_reference(&problem, input, &weights, layer->exact));
        for (size_t i = 0; i < elements(&problem.output); i++)
            activations[i] = (float)layer->exact[i];
        input = activations;
    }
}

/* ---- Synthetic data, the same on every run ---- */

/* In [-1, 1). */
static float next_random(void) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (float)(state >> 8) * 0x1p-23F - 1;
}

/* Each filter's taps add up to zero, or the one with the largest sum would win on every image. */
static void invent_weights(Layer *layer) {
    int count = (int)layer->in_channels * TAPS * TAPS;
    for (int map = 0; map < layer->out_channels; map++) {
        float *taps = layer->taps + map * count, sum = 0;
        for (int i = 0; i < count; i++)
            sum += taps[i] = next_random() * sqrtf(6.0F / count);
        for (int i = 0; i < count; i++)
            taps[i] -= sum / count;
        layer->bias[map] = 0.05F * next_random();
    }
}

/* Stripes of a random direction and width, from 0 to 1: sin(a + b) from a row's and a column's. */
static void invent_image(float *pixels) {
    float across = next_random(), down = next_random(), sines[IMAGE_SIZE], cosines[IMAGE_SIZE];
    for (int x = 0; x < IMAGE_SIZE; x++) {
        sines[x] = sinf(across * x);
        cosines[x] = cosf(across * x);
    }
    for (int y = 0; y < IMAGE_SIZE; y++) {
        float sine = sinf(down * y), cosine = cosf(down * y);
        for (int x = 0; x < IMAGE_SIZE; x++)
            *pixels++ = 0.5F + 0.49F * (sines[x] * cosine + cosines[x] * sine);
    }
}

#ifdef OLACONV_WITH_CUDA
static void cuda_failed(const char *reason) {
    fail("CUDA: %s", reason);
}
#endif

static int parse_batch(const char *text) {
    char *end = NULL;
    long batch = strtol(text, &end, 10);
    if (*end || batch < 1 || batch > 1000000)
        fail("usage: lenet [BATCH...], each from 1 to 1000000");
    return (int)batch;
}

int main(int argc, char **argv) {
    machine = machine_cpu();
#ifdef OLACONV_WITH_CUDA
    if (olaconv_backend_check(OLACONV_BACKEND_CUDA) == OLACONV_OK)
        machine = machine_cuda(cuda_failed);
#endif
    char *on_gpu[] = {"100", "1000", "10000", NULL}, *on_cpu[] = {"10", NULL};
    char **batches = argc > 1                                  ? argv + 1
                     : machine.backend == OLACONV_BACKEND_CUDA ? on_gpu
                                                               : on_cpu;
    int most = CHECKED_IMAGES;
    for (char **batch = batches; *batch; batch++)
        most = parse_batch(*batch) > most ? parse_batch(*batch) : most;

    images = allocate(most, IMAGE_PIXELS * sizeof(float));
    activations = allocate(most, IMAGE_PIXELS * sizeof(float));
    narrow = allocate(most, IMAGE_PIXELS * sizeof(uint16_t));
    for (int layer = 0; layer < LAYERS; layer++)
        invent_weights(&layers[layer]);
    for (int image = 0; image < most; image++)
        invent_image(images + (size_t)image * IMAGE_PIXELS);
    compute_exact();

    printf("olaconv %s on %s\n"
           "error: relative L2, against double precision, over the first %d images\n"
           "agreement: images whose strongest map, by its sum, is the same as in f32\n"
           "winners: how many of the %d maps are ever the strongest\n\n"
           " batch  type  layer 1 ms    error  layer 2 ms    error  agreement  winners\n",
           olaconv_version(), machine.name, CHECKED_IMAGES, MAPS);
    for (char **batch = batches; *batch; batch++)
        run_batch(parse_batch(*batch));

    for (int layer = 0; layer < LAYERS; layer++)
        free(layers[layer].exact);
    free(images);
    free(activations);
    free(narrow);
    return 0;
}
