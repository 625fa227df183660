/* Narrow types, quantised filters, epilogues and precisions, on every solver. */
#include "src/api/plan.h"
#include "tests/support/cards.h"
#include "tests/support/trial.h"

#include <stdlib.h>

/* Every solver takes at least one of these. */
static const Shape bases[] = {
    {.size = {30, 44}, .taps = {5, 5}, .groups = 2},
    {.size = {700}, .taps = {40}, .outputs = 2},
    {.size = {300}, .taps = {9}, .groups = 2, .step = {2}},
    {.size = {12, 17}, .taps = {3, 4}, .batch = 2, .groups = 3, .inputs = 2, .outputs = 3},
    {.size = {11, 12}, .taps = {3, 3}, .groups = 8, .channels_last = true},
    {.size = {5, 7, 12}, .taps = {2, 3, 3}, .outputs = 3, .boundary = OLACONV_BOUNDARY_MIRROR},
    {.size = {15, 19},
     .taps = {7, 7},
     .inputs = 3,
     .outputs = 5,
     .mode = OLACONV_VALID,
     .channels_last = true},
};

typedef struct Extra {
    olaconv_dtype dtype;
    Layer layer;
} Extra;

static bool takes(const Solver *solver, Shape shape) {
    static Variants variants;
    const Trial trial = trial_of(solver, problem_of(shape));
    trial_list_variants(&trial, &variants);
    return variants.count > 0;
}

/* Where a solver takes the plain shape, the wrappers must make up for anything but int8 input. */
static bool takes_feature(const Solver *solver, Shape *shape, Extra feature) {
    shape->dtype = sum_dtype_of(feature.dtype);
    shape->real_filter = holds_codes(feature.layer.filter_dtype);
    const bool takes_plain = takes(solver, *shape);
    shape->dtype = feature.dtype;
    shape->layer = feature.layer;
    if (takes(solver, *shape))
        return true;
    const Trial trial = trial_of(solver, problem_of(*shape));
    TRIAL_ASSERT(&trial, !takes_plain || feature.dtype == OLACONV_I8, "%s", "nothing was offered");
    return false;
}

/* Gives `check` an unopened trial of each feature on each base, or on the shim on one of them. */
static void for_each_feature(const Solver *solver, const Extra *features, int count,
                             void (*check)(Trial *trial)) {
    int checked = 0;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < LENGTH_OF(bases); k++) {
            Shape shape = bases[(i + k) % LENGTH_OF(bases)];
            if (!takes_feature(solver, &shape, features[i]))
                continue;
            Trial trial = trial_of(solver, problem_of(shape));
            trial.seed = (uint64_t)setting("OLACONV_TEST_SEED", 1) + (uint64_t)checked++;
            check(&trial);
            if (IS_BRIEF)
                break;
        }
    cr_assert(checked > 0, "%s declined every shape", solver->name);
}

#define FOR_EACH_FEATURE(check) for_each_feature(solver, features, LENGTH_OF(features), check)

static void must_open(Trial *trial) {
    TRIAL_ASSERT(trial, trial_open(trial), "an offer was refused: %s", olaconv_last_error());
}

static void must_match(Trial *trial) {
    TRIAL_ASSERT(trial, trial_check(trial), "an offer was refused: %s", olaconv_last_error());
}

/* The planner's choice, and then others. */
static void check_variants(Trial *trial) {
    Random random = {trial->seed};
    must_match(trial);
    for (int round = 0; round < (IS_BRIEF ? 0 : 2) && trial_pick_variant(trial, &random); round++)
        must_match(trial);
}

SOLVER_TEST(layers, half_types_and_quantised_filters) {
    static const Extra features[] = {
        {.dtype = OLACONV_F16},
        {.dtype = OLACONV_BF16},
        {OLACONV_F16, {.filter_dtype = OLACONV_F32}},
        {OLACONV_BF16, {.filter_dtype = OLACONV_F32}},
        {OLACONV_F32, {.filter_dtype = OLACONV_I8}},
        {OLACONV_F32, {.filter_dtype = OLACONV_E4M3}},
        {OLACONV_F32, {.filter_dtype = OLACONV_I4}},
        {OLACONV_F16, {.filter_dtype = OLACONV_E4M3}},
        {OLACONV_BF16, {.filter_dtype = OLACONV_I8}},
        {OLACONV_C64, {.filter_dtype = OLACONV_I4}},
        {OLACONV_I8, {.zero_point = 127}},
        {OLACONV_I8, {.filter_dtype = OLACONV_I4, .output_dtype = OLACONV_BF16}},
    };
    FOR_EACH_FEATURE(check_variants);
}

#define BIAS_AND_RELU .has_bias = true, .rectifies = true

SOLVER_TEST(layers, bias_relu_and_pooling) {
    static const Extra features[] = {
        {OLACONV_F32, {BIAS_AND_RELU, IN_PAIRS(MAX)}},
        {OLACONV_F32, {.has_bias = true}},
        {OLACONV_F16, {BIAS_AND_RELU, IN_PAIRS(AVERAGE)}},
        {OLACONV_BF16, {.rectifies = true}},
        {OLACONV_F32,
         {.pooling = OLACONV_POOLING_MAX, .window = {3, 3, 3}, .pool_step = {2, 2, 2}}},
        {OLACONV_F16,
         {.pooling = OLACONV_POOLING_AVERAGE, .window = {2, 3, 1}, .pool_step = {3, 1, 2}}},
        {OLACONV_F32,
         {.rectifies = true, .pooling = OLACONV_POOLING_AVERAGE, .window = {999, 999, 999}}},
        {OLACONV_F64, {BIAS_AND_RELU, .pooling = OLACONV_POOLING_MAX, .window = {1, 2, 2}}},
        {OLACONV_C64, {.has_bias = true, IN_PAIRS(AVERAGE)}},
        {OLACONV_I8, {BIAS_AND_RELU, IN_PAIRS(MAX), .zero_point = -7, .output_dtype = OLACONV_F16}},
        {OLACONV_I8, {BIAS_AND_RELU, .pooling = OLACONV_POOLING_AVERAGE, .window = {3, 2, 2}}},
    };
    FOR_EACH_FEATURE(check_variants);
}

/* An FFT may spread a NaN, but it too must not lose one. */
static void assert_nans_pass(const Trial *trial) {
    const olaconv_weights weights = trial_weights(trial);
    const int64_t count = buffer_reals(&trial->output);
    double *expected = malloc((size_t)count * sizeof *expected);
    TRIAL_OK(trial,
             olaconv_reference(&trial->problem, buffer_data(&trial->input), &weights, expected));
    int64_t nans = 0, lost = 0;
    for (int64_t i = 0; expected && i < count; i++) {
        nans += isnan(expected[i]) != 0;
        lost += isnan(expected[i]) && !isnan(buffer_get(&trial->output, i));
    }
    free(expected);
    TRIAL_ASSERT(trial, nans > 0 && nans < count && lost == 0, "%d of %d NaNs were lost", (int)lost,
                 (int)nans);
}

static void check_non_finite(Trial *trial) {
    must_open(trial);
    const bool is_direct = trial->solver->algorithm == OLACONV_ALGORITHM_DIRECT;
    buffer_set(&trial->input, 1, NAN);
    if (is_direct)
        buffer_set(&trial->input, buffer_reals(&trial->input) * 5 / 6, INFINITY);
    trial_run(trial);
    assert_nans_pass(trial);
    if (is_direct)
        trial_verify(trial);
    trial_close(trial);
}

SOLVER_TEST(layers, a_nan_passes_through_the_epilogue) {
    static const Extra features[] = {
        {OLACONV_F32, {BIAS_AND_RELU, IN_PAIRS(MAX)}},
        {OLACONV_F16, {.rectifies = true, IN_PAIRS(AVERAGE)}},
        {OLACONV_BF16, {.pooling = OLACONV_POOLING_MAX, .window = {3, 3, 3}}},
    };
    FOR_EACH_FEATURE(check_non_finite);
}

/* The filter must keep its own bias and scales, since the caller's may be gone when it runs. */
static void check_update(Trial *trial) {
    if (trial->seed % 2)
        trial->problem.memory = OLACONV_MEMORY_HOST;
    must_open(trial);
    trial_upload(trial);
    trial_fill_weights(trial, 99);
    trial_upload(trial);
    Buffer *const lists[] = {&trial->bias, &trial->scales};
    for (int i = 0; i < LENGTH_OF(lists); i++) {
        buffer_poison(lists[i]);
        buffer_upload(lists[i]);
    }
    TRIAL_OK(trial, trial_execute(trial, NULL));
    trial_download(trial);

    trial_fill_weights(trial, 99);
    for (int i = 0; i < LENGTH_OF(lists); i++)
        buffer_upload(lists[i]);
    trial_verify(trial);
    trial_close(trial);
}

SOLVER_TEST(layers, an_update_replaces_the_bias_and_scales_in_either_memory) {
    static const Extra features[] = {
        {OLACONV_F16, {BIAS_AND_RELU, IN_PAIRS(MAX), .filter_dtype = OLACONV_I4}},
        {OLACONV_F32, {.has_bias = true, .filter_dtype = OLACONV_E4M3}},
        {OLACONV_I8, {.has_bias = true, .zero_point = 20, .output_dtype = OLACONV_F16}},
        {OLACONV_F16, {.has_bias = true, .bias_dtype = OLACONV_F16}},
        {OLACONV_F32, {.has_bias = true, .bias_dtype = OLACONV_BF16}},
    };
    FOR_EACH_FEATURE(check_update);
}

/* Its scratch must hold the bias as solvers read it. */
static void measure_with_a_bias_of_halves(olaconv_backend backend, olaconv_memory memory) {
    need_backend(backend);
    olaconv_problem problem =
        problem_of((Shape){.dtype = OLACONV_F16,
                           .size = {16},
                           .taps = {3},
                           .groups = 256,
                           .layer = {.has_bias = true, .bias_dtype = OLACONV_F16}});
    problem.memory = memory;
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = backend;
    options.algorithm = OLACONV_ALGORITHM_DIRECT;
    options.effort = OLACONV_EFFORT_MEASURE;
    olaconv_plan *plan = NULL;
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
    olaconv_plan_destroy(plan);
}

Test(cpu_layers, are_measured_with_a_bias_of_halves) {
    measure_with_a_bias_of_halves(OLACONV_BACKEND_CPU, OLACONV_MEMORY_HOST);
}

Test(cuda_layers, are_measured_with_a_bias_of_halves) {
    measure_with_a_bias_of_halves(OLACONV_BACKEND_CUDA, OLACONV_MEMORY_DEVICE);
}

/* Forces the variant with the least workspace among those whose sums go through a pass. */
static const Candidate *force_converted(Trial *trial) {
    static Variants variants;
    trial_list_variants(trial, &variants);
    const Candidate *least = NULL;
    for (const Candidate *entry = variants.entry; entry < variants.entry + variants.count; entry++)
        if (has_passes(entry) && (!least || entry->workspace_bytes < least->workspace_bytes))
            least = entry;
    if (least)
        trial_force_variant(trial, least);
    return least;
}

/* The passes get half of the limit, which is then a little short of five items. So they take three
 * at a time, and the two chunks overlap. */
static void check_chunks(Trial *trial) {
    trial->problem.input.shape[0] = trial->problem.output.shape[0] = 5;
    const Candidate *variant = force_converted(trial);
    if (!variant)
        return;
    const bool needs_only_the_passes =
        variant->workspace_bytes == variant->children.workspace_offset;
    trial->workspace_limit = variant->children.workspace_offset * 9 / 5;
    if (!force_converted(trial)) {
        TRIAL_ASSERT(trial, !needs_only_the_passes, "%s", "the batch was not cut to fit");
        return;
    }
    if (!trial_open(trial)) { /* cuFFT may want more than was estimated */
        TRIAL_ASSERT(trial, !needs_only_the_passes && strstr(olaconv_last_error(), "workspace"),
                     "%s", olaconv_last_error());
        return;
    }
    const int64_t items = trial->plan->tree->candidate.children.node[0]->geometry.batch;
    TRIAL_ASSERT(trial, items < 5, "a chunk has %d items", (int)items);
    trial_run(trial);
    trial_verify(trial);
    trial_close(trial);
}

SOLVER_TEST(layers, the_passes_take_the_batch_in_chunks_under_a_limit) {
    static const Extra features[] = {
        {OLACONV_F32, {.has_bias = true, IN_PAIRS(MAX)}},
        {OLACONV_F16, {.rectifies = true}},
    };
    FOR_EACH_FEATURE(check_chunks);
}

/* Each kind of arithmetic runs at the precision that admits it, and is refused at the next. */
static void check_precisions(Trial *trial) {
    static const olaconv_precision admitting[] = {[ARITHMETIC_PLAIN] = OLACONV_PRECISION_STRICT,
                                                  [ARITHMETIC_TENSOR] = OLACONV_PRECISION_DEFAULT,
                                                  [ARITHMETIC_ROUNDED] = OLACONV_PRECISION_FAST};
    static Variants variants;
    trial->precision = OLACONV_PRECISION_FAST;
    trial_list_variants(trial, &variants);
    bool seen[LENGTH_OF(admitting)] = {false};
    for (int i = 0; i < variants.count; i++) {
        const Arithmetic arithmetic = variants.entry[i].arithmetic;
        if (seen[arithmetic])
            continue;
        seen[arithmetic] = true;
        trial_force_variant(trial, &variants.entry[i]);
        trial->precision = admitting[arithmetic];
        must_match(trial);
        if (arithmetic == ARITHMETIC_PLAIN)
            continue;
        trial->precision = admitting[arithmetic - 1];
        TRIAL_ASSERT(trial, !trial_open(trial) && strstr(olaconv_last_error(), "options.precision"),
                     "%s", "a stricter precision did not rule it out");
    }
}

SOLVER_TEST(layers, each_precision_admits_only_its_arithmetic) {
    static const Extra features[] = {{.dtype = OLACONV_F32},
                                     {OLACONV_F16, {.filter_dtype = OLACONV_F32}},
                                     {OLACONV_F16, {.filter_dtype = OLACONV_I8}}};
    FOR_EACH_FEATURE(check_precisions);
}

SOLVER_TEST(layers, a_stepped_layer_with_average_pooling) {
    static const olaconv_dtype dtypes[] = {OLACONV_F32, OLACONV_F16, OLACONV_I8};
    for (int i = 0; i < (IS_BRIEF ? 1 : LENGTH_OF(dtypes)); i++) {
        Shape shape = {.batch = IS_BRIEF ? 2 : 8,
                       .inputs = 4,
                       .outputs = 16,
                       .size = {28, 28},
                       .taps = {5, 5},
                       .step = {2, 2},
                       .mode = OLACONV_VALID};
        if (!takes_feature(solver, &shape, (Extra){dtypes[i], {IN_PAIRS(AVERAGE)}}))
            continue;
        Trial trial = trial_of(solver, problem_of(shape));
        cr_assert(trial.problem.output.shape[2] == 6 && trial.problem.output.shape[3] == 6);
        check_variants(&trial);
    }
}

/* Blocks that take several batch items in turn, the last of which may be fewer than a tile's. */
CUDA_SOLVER_TEST(layers, a_batch_that_fills_the_card_many_times) {
    static const Extra features[] = {
        {OLACONV_F16, {BIAS_AND_RELU}},
        {OLACONV_F32, {BIAS_AND_RELU, IN_PAIRS(MAX)}},
        {OLACONV_I8, {.has_bias = true, .zero_point = 3}},
    };
    static const Shape shapes[] = {
        {.size = {13, 30}, .taps = {3, 3}, .batch = 83, .outputs = 3},
        {.size = {7, 13}, .taps = {3, 2}, .batch = 83, .inputs = 5, .outputs = 11},
        {.size = {6, 12},
         .taps = {2, 2},
         .batch = 83,
         .inputs = 8,
         .outputs = 12,
         .channels_last = true},
    };
    pretend_processors(1);
    for (int i = 0; i < LENGTH_OF(shapes) * LENGTH_OF(features); i++) {
        Shape shape = shapes[i % LENGTH_OF(shapes)];
        const Extra feature = features[i / LENGTH_OF(shapes)];
        const bool is_skipped =
            IS_BRIEF && solver != solver_named("cuda-matrix") && i != LENGTH_OF(shapes);
        if (is_skipped || !takes_feature(solver, &shape, feature))
            continue;
        Trial trial = trial_of(solver, problem_of(shape));
        check_variants(&trial);
        if (feature.dtype == OLACONV_I8 || solver->algorithm != OLACONV_ALGORITHM_DIRECT)
            continue;
        check_non_finite(&trial);
    }
}

/* Kernels that pool as they sum, with and without a bias, on rows of every remainder. */
CUDA_SOLVER_TEST(layers, small_filters_with_relu_and_max_pooling) {
    const bool is_direct = solver->algorithm == OLACONV_ALGORITHM_DIRECT;
    for (int i = 0; i < (is_direct ? 12 : 2); i++) {
        const int taps = 3 + i / 2;
        Shape shape = {
            .size = {41 + i, 24 + i % 5}, .taps = {taps, taps}, .batch = 3, .outputs = 2};
        const Layer layer = {.has_bias = i % 3 == 2, .rectifies = true, IN_PAIRS(MAX)};
        if (!takes_feature(solver, &shape, (Extra){OLACONV_F32, layer}))
            continue;
        Trial trial = trial_of(solver, problem_of(shape));
        trial.misalignment = i == 10;
        check_variants(&trial);
        check_non_finite(&trial);
    }
}

/* One block transforms channel after channel. A boundary that copies samples loads each through
 * the shared memory that the transform before it used. */
Test(cuda_layers, channels_summed_on_chip_at_every_boundary) {
    need_backend(OLACONV_BACKEND_CUDA);
    for (int boundary = OLACONV_BOUNDARY_CONSTANT; boundary <= OLACONV_BOUNDARY_WRAP; boundary++) {
        const Shape shape = {.size = {boundary % 2 ? 30 : 5000},
                             .taps = {9},
                             .step = {1 + boundary % 3},
                             .inputs = boundary == OLACONV_BOUNDARY_WRAP ? 35 : 3,
                             .boundary = (olaconv_boundary)boundary};
        Trial trial = trial_of(solver_named("cuda-mixing"), problem_of(shape));
        strcpy(trial.name, "cuda-mixing:4096-chip");
        must_match(&trial);
    }
}

/* A workspace of the least size makes a chunk of each stack. */
Test(cuda_layers, volumes_are_mixed_plane_by_plane) {
    static const Shape volumes[] = {
        {.size = {5, 20, 19}, .taps = {3, 4, 5}, .batch = 2, .inputs = 3, .outputs = 9},
        {.size = {9, 7, 8},
         .taps = {11, 2, 3},
         .groups = 2,
         .inputs = 4,
         .outputs = 2,
         .boundary = OLACONV_BOUNDARY_MIRROR,
         .operation = OLACONV_CONVOLVE,
         .layer = {BIAS_AND_RELU}},
        {.size = {37, 9, 10},
         .taps = {2, 3, 3},
         .step = {1, 2, 3},
         .dilation = {1, 2, 1},
         .inputs = 2,
         .channels_last = true,
         .mode = OLACONV_VALID,
         .dtype = OLACONV_F16},
        {.size = {3, 2, 90}, .taps = {4, 1, 30}, .inputs = 2, .outputs = 2, .mode = OLACONV_FULL},
        {.size = {4, 6, 5},
         .taps = {3, 3, 2},
         .inputs = 2,
         .boundary = OLACONV_BOUNDARY_WRAP,
         .dtype = OLACONV_C64},
    };
    static Variants variants;
    need_backend(OLACONV_BACKEND_CUDA);
    Random random = {3};
    for (int64_t turn = 0; turn < problem_limit(LENGTH_OF(volumes) * (IS_BRIEF ? 2 : 8)); turn++) {
        Trial trial = trial_of(solver_named("cuda-mixing"),
                               problem_of(volumes[turn / 2 % LENGTH_OF(volumes)]));
        trial.seed = (uint64_t)turn;
        trial_list_variants(&trial, &variants);
        const int64_t ample = variants.entry[0].workspace_bytes;
        for (int64_t limit = ample / 16; turn % 2 && limit < 2 * ample; limit += limit / 4) {
            trial.workspace_limit = limit;
            trial_list_variants(&trial, &variants);
            if (variants.count > 0)
                break;
        }
        TRIAL_ASSERT(&trial, trial_pick_variant(&trial, &random), "%s", "nothing was offered");
        must_match(&trial);
    }
}
