/* A solver of filter gradients takes a narrow kind of problem, which features drawn one by one
 * would seldom meet. So most problems start from a kind of layer. */
#include "tests/gradients/generator.h"

#include "src/problem/types.h"
#include "tests/support/generator.h"

#include <inttypes.h>

typedef enum Channels { DEPTHWISE, DENSE, ONE_INTO_MANY } Channels;

/* The most of each count; a problem has any up to these, until the work limit shrinks it. */
typedef struct Kind {
    Channels channels;
    int axes;
    int64_t batch, width; /* the channels on each side */
    int64_t size, taps;
    bool is_causal; /* with a filter as long as the signal, or nearly */
} Kind;

static const Kind kinds[] = {
    {DEPTHWISE, 2, 6, 40, 40, 7, false},
    {DEPTHWISE, 2, 4, 8, 64, 31, false},
    {DEPTHWISE, 2, 200, 12, 14, 7, false},
    {DEPTHWISE, 2, 1, 1, 400, 15, false},
    {DEPTHWISE, 1, 6, 40, 3000, 8, false},
    {DEPTHWISE, 1, 4, 4, 20000, 400, false},
    {DEPTHWISE, 1, 5, 4, 2000, 0, true},
    {DEPTHWISE, 3, 3, 6, 24, 9, false},
    {DENSE, 2, 4, 72, 24, 3, false},
    {DENSE, 2, 40, 20, 10, 5, false},
    {DENSE, 2, 3, 10, 40, 15, false},
    {DENSE, 1, 3, 40, 600, 40, false},
    {DENSE, 3, 2, 20, 12, 5, false},
    {ONE_INTO_MANY, 2, 12, 24, 48, 9, false},
    {ONE_INTO_MANY, 1, 3, 40, 4000, 130, false},
};

/* Mostly in the upper half, and at times a multiple of 8, as vector loads like it. */
static int64_t random_length(Random *random, int64_t most) {
    const int64_t length = one_in(random, 4) ? random_scale(random, most)
                                             : random_between(random, divide_up(most, 3), most);
    return most >= 16 && one_in(random, 2) ? round_up(length, 8) : length;
}

static void draw_sizes(Shape *shape, const Kind *kind, Random *random) {
    const int64_t width = random_length(random, kind->width);
    shape->batch = random_length(random, kind->batch);
    shape->groups = kind->channels == DEPTHWISE ? width
                    : one_in(random, 5)         ? random_between(random, 2, 3)
                                                : 1;
    shape->inputs = kind->channels == DENSE ? random_length(random, kind->width) : 1;
    shape->outputs = kind->channels == DEPTHWISE ? 1 + one_in(random, 8) : width;

    const bool is_square = !one_in(random, 4), is_stepped = one_in(random, 5),
               is_dilated = one_in(random, 8);
    const int64_t common_taps = random_length(random, larger(kind->taps, 1)) | (kind->axes > 1);
    for (int axis = 0; axis < kind->axes; axis++) {
        shape->size[axis] = random_length(random, kind->size);
        shape->taps[axis] = is_square ? common_taps : random_length(random, larger(kind->taps, 1));
        shape->step[axis] = !is_stepped ? 1 : is_square ? 2 : random_between(random, 1, 5);
        shape->dilation[axis] = is_dilated ? random_between(random, 1, 3) : 1;
    }
}

static Shape random_layer(const Kind *kind, Random *random) {
    static const olaconv_dtype dtypes[] = {OLACONV_F32,  OLACONV_F32,  OLACONV_F32, OLACONV_F32,
                                           OLACONV_F32,  OLACONV_F32,  OLACONV_F16, OLACONV_F16,
                                           OLACONV_BF16, OLACONV_BF16, OLACONV_F64, OLACONV_C64};
    Shape shape = {.dtype = dtypes[random_between(random, 0, LENGTH_OF(dtypes) - 1)]};
    shape.layer.filter_dtype =
        is_half(shape.dtype) && one_in(random, 2) ? OLACONV_F32 : shape.dtype;
    shape.mode = kind->is_causal ? OLACONV_CAUSAL
                 : one_in(random, 3)
                     ? (olaconv_mode)random_between(random, OLACONV_FULL, OLACONV_CAUSAL)
                     : OLACONV_SAME;
    shape.boundary = one_in(random, 6)
                         ? (olaconv_boundary)random_between(random, 0, OLACONV_BOUNDARY_WRAP)
                         : OLACONV_BOUNDARY_CONSTANT;
    shape.operation = one_in(random, 4) ? OLACONV_CONVOLVE : OLACONV_CORRELATE;
    shape.channels_last = one_in(random, 3);
    shape.is_transposed = one_in(random, 8);
    draw_sizes(&shape, kind, random);
    for (int axis = 0; axis < kind->axes && shape.is_transposed; axis++) {
        shape.upsampling[axis] = shape.step[axis];
        shape.step[axis] = 1;
    }
    return shape;
}

static olaconv_problem random_layer_problem(Random *random, int64_t work, bool has_epilogue) {
    const Kind *kind = &kinds[random_between(random, 0, LENGTH_OF(kinds) - 1)];
    const int64_t shortfall = one_in(random, 2) ? 0 : random_between(random, 0, 9);
    Shape shape = random_layer(kind, random);
    if (has_epilogue || one_in(random, 10))
        draw_epilogue(&shape, random);
    if (is_half(shape.dtype) && shape.layer.rectifies)
        shape.layer.bias_dtype = shape.dtype;
    for (;; shrink_shape(&shape, random)) {
        Shape fitted = shape;
        if (kind->is_causal)
            fitted.taps[0] = larger(shape.size[0] - shortfall, 1);
        for (int axis = 0; axis < kind->axes && shape.mode == OLACONV_VALID; axis++)
            fitted.size[axis] =
                larger(shape.size[axis], (shape.taps[axis] - 1) * shape.dilation[axis] + 1);
        const olaconv_problem problem = problem_of(fitted);
        if (problem_work(&problem) <= work)
            return problem;
    }
}

static bool is_differentiable(const olaconv_problem *problem) {
    return !is_integer(problem->input.dtype) && !is_integer(problem->output.dtype) &&
           !has_scales(problem);
}

static olaconv_problem random_odd_problem(Random *random, int64_t work) {
    const int features = (one_in(random, 5) ? FEATURE_MIXED_TYPES : 0) |
                         (one_in(random, 6) ? FEATURE_SEPARABLE : 0) |
                         (one_in(random, 4) ? FEATURE_UPSAMPLING : 0);
    olaconv_problem problem;
    do
        problem = random_problem(random, one_in(random, 4), features, work);
    while (!is_differentiable(&problem));
    problem.conjugate = one_in(random, 2);
    problem.skip_zero_taps = one_in(random, 6);
    if (problem.boundary == OLACONV_BOUNDARY_CONSTANT && one_in(random, 3)) {
        problem.fill = one_in(random, 2) ? 0.7 : 2;
        problem.fill_imaginary = is_complex(problem.input.dtype) ? -1.25 : 0;
    } else {
        problem.skip_padding = problem.boundary == OLACONV_BOUNDARY_CONSTANT && one_in(random, 4);
    }
    return problem;
}

static void scramble_layouts(GradientTrial *trial, Random *random) {
    olaconv_tensor *const read[] = {&trial->base.problem.input, &trial->base.problem.filter,
                                    &trial->gradients.output};
    olaconv_tensor *const written[] = {&trial->gradients.input, &trial->gradients.filter};
    for (int i = 0; i < LENGTH_OF(read); i++)
        if (one_in(random, 2))
            scramble_layout(read[i], random, true);
    for (int i = 0; i < LENGTH_OF(written); i++)
        if (one_in(random, 2))
            scramble_layout(written[i], random, false);
}

/* The gradient of a sum or a mean has no strides at all; that of a global pooling none in space. */
static void broadcast(olaconv_tensor *dy, Random *random) {
    *dy = olaconv_packed(dy->dtype, dy->rank, dy->shape);
    memset(dy->stride, 0, sizeof dy->stride);
    if (one_in(random, 2)) {
        dy->stride[0] = dy->shape[1];
        dy->stride[1] = 1;
    }
}

/* On the shim an FFT takes milliseconds for each map, however small that is. */
static bool is_slow(const Solver *solver) {
    return IS_BRIEF && solver->backend == OLACONV_BACKEND_CUDA &&
           solver->algorithm == OLACONV_ALGORITHM_FFT;
}

static bool has_too_many_maps(const Solver *solver, const olaconv_problem *problem, int64_t work) {
    const int64_t maps =
        problem->input.shape[0] * larger(problem->input.shape[1], problem->output.shape[1]);
    return is_slow(solver) && maps > 10 + work / 12000;
}

bool random_gradient_trial(GradientTrial *trial, const Solver *solver, uint64_t seed,
                           const Series *series) {
    Random random = {seed};
    const bool is_odd = one_in(&random, 3);
    const int own = solves_filter_gradients(solver) ? WANTS_DW : WANTS_DX;
    const int others = one_in(&random, 5) ? (int)random_between(&random, 1, WANTS_ALL) : 0;
    const int64_t work = larger(work_limit() / larger(series->thrift, 1), 10000);
    olaconv_problem problem = is_odd ? random_odd_problem(&random, work)
                                     : random_layer_problem(&random, work, series->has_epilogue);
    if (series->is_smooth && is_complex(problem.input.dtype))
        return false;
    if (series->is_smooth)
        problem.activation = (int32_t)random_smooth_activation(&random);
    if ((series->has_epilogue && !problem.activation && !problem.pooling) ||
        has_too_many_maps(solver, &problem, work))
        return false;
    *trial = gradient_trial_of(solver, problem, own | others | series->wanted);
    trial->base.seed = seed;
    if (one_in(&random, 8))
        trial->base.precision =
            one_in(&random, 2) ? OLACONV_PRECISION_STRICT : OLACONV_PRECISION_FAST;
    if (is_odd ? !one_in(&random, 3) : one_in(&random, 10))
        scramble_layouts(trial, &random);
    if (one_in(&random, is_odd ? 2 : 6))
        trial->base.misalignment = random_between(&random, 1, 3);
    if (one_in(&random, 12))
        broadcast(&trial->gradients.output, &random);
    if (one_in(&random, 3))
        trial->base.threads = (int)random_between(&random, 1, 3);
    return gradient_pick_variant(trial, &random);
}

static int64_t seed_of_test(void) {
    Random random = {0};
    for (const char *letter = criterion_current_test->name; *letter; letter++)
        random.state = random_bits(&random) + (uint64_t)*letter;
    return random_between(&random, 1, 1000) * 100000;
}

void run_series(const Solver *solver, Series series) {
    const int64_t wanted = problem_limit(divide_up(series.count, is_slow(solver) ? 2 : 1)),
                  cases = larger(series.cases, 1);
    const int64_t first_seed = setting("OLACONV_TEST_SEED", seed_of_test());
    for (int64_t start = first_seed; start < first_seed + cases; start++) {
        int64_t accepted = 0;
        for (int64_t attempt = 0; accepted < wanted && attempt < 1000 + 200 * wanted; attempt++) {
            GradientTrial trial;
            accepted += random_gradient_trial(&trial, solver, (uint64_t)(start + attempt * cases),
                                              &series) &&
                        series.check(&trial);
        }
        if (accepted == 0 && start == first_seed)
            return;
        cr_assert(accepted == wanted, "%s took only %" PRId64 " problems", solver->name, accepted);
    }
}
