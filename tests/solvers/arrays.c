/* The arrays that people bring: bytes, colours, Gaussians and resampled signals. Random problems
 * are mostly within one tile, so these are large enough to have seams, and meet every family of a
 * solver's variants. */
#include "tests/support/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Fields of a Shape. */
#define STORED(type, sums)                                                                         \
    .dtype = OLACONV_##type, .layer.filter_dtype = OLACONV_##sums,                                 \
    .layer.output_dtype = OLACONV_##type
#define INTERLEAVED(count) .groups = (count), .channels_last = true

static void plant_zero_taps_and_nans(Trial *trial, Random *random) {
    buffer_set(&trial->weights, random_between(random, 0, buffer_reals(&trial->weights) - 1), 0);
    for (int spot = 0; spot < 4 && !is_integer(trial->problem.input.dtype); spot++)
        buffer_set(&trial->input, random_between(random, 0, buffer_reals(&trial->input) - 1), NAN);
}

/* The boundaries, roundings and treatments of zero taps take turns. */
static void check_variant(const Solver *solver, Shape shape, const Candidate *variant,
                          uint64_t turn) {
    Random random = {turn};
    shape.boundary = (olaconv_boundary)(turn % (OLACONV_BOUNDARY_WRAP + 1));
    Trial trial = trial_of(solver, problem_of(shape));
    trial.seed = turn;
    trial.misalignment = one_in(&random, 4);
    trial.problem.fill =
        shape.boundary == OLACONV_BOUNDARY_CONSTANT && one_in(&random, 2) ? 0.7 : 0;
    trial.problem.rounding = is_integer(trial.problem.output.dtype) && one_in(&random, 2);
    trial.problem.skip_zero_taps = one_in(&random, 2);
    trial_force_variant(&trial, variant);
    if (!trial_open(&trial))
        return;
    plant_zero_taps_and_nans(&trial, &random);
    trial_run(&trial);
    trial_verify(&trial);
    trial_close(&trial);
}

/* The first variants are the cheapest of each family, and any of the others may follow. */
static void check_shapes(const Solver *solver, const Shape *shapes, int count) {
    static Variants variants;
    const int64_t limit = problem_limit(IS_BRIEF ? 2 : 8);
    Random random = {(uint64_t)setting("OLACONV_TEST_SEED", 1)};
    for (int i = 0; i < count; i++) {
        const Trial probe = trial_of(solver, problem_of(shapes[i]));
        trial_list_variants(&probe, &variants);
        for (int64_t k = 0; k < smaller(limit, variants.count); k++)
            check_variant(
                solver, shapes[i],
                &variants
                     .entry[k <= limit / 2 ? k : random_between(&random, k, variants.count - 1)],
                random_bits(&random) % 1000);
    }
}

CUDA_SOLVER_TEST(arrays, dense_filters_on_any_type_and_layout) {
    static const Shape shapes[] = {
        {.size = {37, 150, 3}, .taps = {3, 3, 1}, STORED(U8, F32)},
        {.size = {35, 101, 4}, .taps = {5, 4, 1}},
        {.size = {20, 9, 70}, .taps = {2, 3, 1}, STORED(I16, F64)},
        {.size = {50, 131}, .taps = {7, 7}, STORED(F32, F64)},
        {.size = {70, 33}, .taps = {35, 2}, STORED(I8, F32)},
        {.size = {5, 34, 101}, .taps = {3, 3, 3}, STORED(U16, F32)},
        {.size = {40, 3, 70}, .taps = {18, 1, 1}},
        {.size = {19, 21}, .taps = {3, 3}, INTERLEAVED(37), .layer.has_bias = true},
        {.size = {4, 18, 40}, .taps = {2, 2, 3}, INTERLEAVED(3), .dtype = OLACONV_F16},
        {.size = {300}, .taps = {21}, INTERLEAVED(70)},
        {.size = {300, 40}, .taps = {33, 1}, STORED(I16, F32)},
        {.size = {150}, .taps = {40}, .batch = 35, STORED(U8, F32)},
    };
    check_shapes(solver, shapes, LENGTH_OF(shapes));
}

/* Rows of whole words have kernels of their own, for each number of colours. */
CUDA_SOLVER_TEST(arrays, small_filters_on_packed_integers) {
    static const Shape shapes[] = {
        {.size = {21, 16}, .taps = {3, 3}, .batch = 2, STORED(U8, F32)},
        {.size = {19, 48}, .taps = {2, 2}, .groups = 2, STORED(I16, F32)},
        {.size = {40, 64}, .taps = {5, 5}, STORED(U16, F32)},
        {.size = {9, 24}, .taps = {4, 3}, STORED(I8, F32)},
        {.size = {23, 12, 2}, .taps = {3, 1, 1}, STORED(I8, F32)},
        {.size = {17, 20, 2}, .taps = {5, 4, 1}, STORED(I16, F32)},
        {.size = {30, 56, 3}, .taps = {3, 3, 1}, STORED(U8, F32)},
        {.size = {11, 8, 3}, .taps = {5, 5, 1}, STORED(U8, F32)},
        {.size = {12, 16, 3}, .taps = {3, 5, 1}, STORED(U16, F32)},
        {.size = {14, 4, 4}, .taps = {5, 5, 1}, .batch = 2, STORED(U8, F32)},
        {.size = {13, 10, 4}, .taps = {3, 3, 1}, STORED(I16, F32)},
        {.size = {5, 18, 32}, .taps = {3, 3, 3}, STORED(U16, F32)},
        {.size = {3, 17, 24}, .taps = {2, 3, 2}, STORED(U8, F32)},
        {.size = {4, 11, 16}, .taps = {3, 3, 3}, STORED(I16, F64)},
        {.size = {20, 8, 3}, .taps = {5, 5, 1}, STORED(U16, F64)},
    };
    check_shapes(solver, shapes, LENGTH_OF(shapes));
}

CUDA_SOLVER_TEST(arrays, separable_filters_on_any_type_and_layout) {
    Shape shapes[] = {
        {.size = {50, 200}, .taps = {3, 3}},
        {.size = {36, 70, 3}, .taps = {9, 17, 1}, STORED(U8, F32)},
        {.size = {40, 110}, .taps = {25, 18}, .dtype = OLACONV_F64},
        {.size = {20, 90}, .taps = {2, 50}, STORED(F32, F64)},
        {.size = {60, 20}, .taps = {49, 5}, INTERLEAVED(2), STORED(I16, F32)},
        {.size = {18, 35}, .taps = {4, 6}, INTERLEAVED(11)},
        {.size = {18, 20, 35}, .taps = {5, 4, 3}, STORED(U16, F32)},
    };
    for (int i = 0; i < LENGTH_OF(shapes); i++)
        shapes[i].is_separable = true;
    check_shapes(solver, shapes, LENGTH_OF(shapes));
}

CUDA_SOLVER_TEST(arrays, resampled_signals) {
    static const Shape shapes[] = {
        {.size = {3000}, .taps = {65}, .upsampling = {8}, .mode = OLACONV_FULL},
        {.size = {9000}, .taps = {41}, .upsampling = {2}, STORED(I16, F32)},
        {.size = {6000}, .taps = {61}, .upsampling = {3}, .step = {2}, INTERLEAVED(2)},
        {.size = {3000}, .taps = {330}, .upsampling = {16}, .step = {15}, .batch = 2},
        {.size = {40000}, .taps = {129}, .step = {16}, .dtype = OLACONV_C64, .real_filter = true},
        {.size = {50000}, .taps = {601}, .step = {50}, .dtype = OLACONV_F64},
        {.size = {9000}, .taps = {3}, .step = {7}, .upsampling = {5}, .mode = OLACONV_VALID},
        {.size = {200, 37}, .taps = {20, 1}, .upsampling = {2, 1}, .step = {3, 1}, STORED(U8, F64)},
    };
    check_shapes(solver, shapes, LENGTH_OF(shapes));
}

typedef bool (*IsWanted)(const char *variant);

/* Checks a sample of the wanted variants, and returns how many. Every other run is a bare FFT of a
 * convolution, so that the solver reads the caller's weights backwards, and not the guard's. */
static int check_wanted(const Solver *solver, Shape shape, IsWanted is_wanted, Random *random) {
    static Variants variants;
    const int64_t most = IS_BRIEF ? 2 : 12;
    int checked = 0;
    for (int64_t turn = 0; turn < most; turn++) {
        const bool is_bare = turn % 2;
        shape.operation = is_bare ? OLACONV_CONVOLVE : OLACONV_CORRELATE;
        shape.boundary = one_in(random, 2)
                             ? OLACONV_BOUNDARY_CONSTANT
                             : (olaconv_boundary)random_between(random, 0, OLACONV_BOUNDARY_WRAP);
        Trial trial = trial_of(solver, problem_of(shape));
        trial.seed = random_bits(random);
        trial.misalignment = random_between(random, 0, 3);
        trial.non_finite = is_bare ? OLACONV_NON_FINITE_MAY_SPREAD : trial.non_finite;
        trial_list_variants(&trial, &variants);
        int count = 0;
        for (int i = 0; i < variants.count; i++)
            if (is_wanted(variants.entry[i].variant))
                variants.entry[count++] = variants.entry[i];
        if (count == 0)
            continue;
        trial_force_variant(
            &trial, &variants.entry[random_between(random, 0, smaller(count, 4 * most) - 1)]);
        cr_assert(trial_open(&trial));
        if (!is_bare && one_in(random, 2))
            plant_zero_taps_and_nans(&trial, random);
        trial_run(&trial);
        trial_verify(&trial);
        trial_close(&trial);
        checked++;
    }
    return checked;
}

static void check_all_wanted(const Solver *solver, const char *name, const Shape *shapes, int count,
                             IsWanted is_wanted) {
    Random random = {(uint64_t)setting("OLACONV_TEST_SEED", 1)};
    for (int i = 0; i < count && strcmp(solver->name, name) == 0; i++)
        cr_assert(check_wanted(solver, shapes[i], is_wanted, &random) > 0,
                  "%s lacks the variants for shape %d", name, i);
}

static bool has_no_copies(const char *variant) {
    return !strchr(variant, '+') || strstr(variant, "+turned");
}

static bool interleaves_lines(const char *variant) {
    return strstr(variant, "interleaved-") && has_no_copies(variant);
}

/* Those whose thread groups straddle warps. */
static bool interleaves_planes(const char *variant) {
    const char *const side = strchr(variant, 'x');
    return side && strtol(side + 1, NULL, 10) % 32 != 0 && has_no_copies(variant);
}

CUDA_SOLVER_TEST(arrays, ffts_take_interleaved_data_where_it_lies) {
    static const Shape signals[] = {
        {.size = {5000, 2}, .taps = {301, 1}},
        {.size = {2500, 11}, .taps = {70, 1}, .mode = OLACONV_FULL},
        {.size = {4000}, .taps = {129}, .step = {3}, .batch = 2, INTERLEAVED(5)},
    };
    static const Shape images[] = {
        {.size = {90, 150, 3}, .taps = {13, 11, 1}},
        {.size = {70, 50, 4}, .taps = {9, 9, 1}, .mode = OLACONV_FULL, .batch = 2},
        {.size = {60, 100}, .taps = {8, 15}, INTERLEAVED(2)},
        {.size = {56, 80}, .taps = {7, 7}, INTERLEAVED(5), .dtype = OLACONV_BF16},
    };
    if (gpu_at_hand().shared_bytes_per_block < 160 << 10)
        cr_skip_test("the card's shared memory does not hold several tiles");
    check_all_wanted(solver, "cuda-fused-line", signals, LENGTH_OF(signals), interleaves_lines);
    check_all_wanted(solver, "cuda-fused-plane", images, LENGTH_OF(images), interleaves_planes);
}

/* A fold names both sides of its block. */
static bool is_folded_image(const char *variant) {
    return strchr(variant, 'x') && has_no_copies(variant);
}

CUDA_SOLVER_TEST(arrays, images_fold_under_high_filters) {
    static const Shape shapes[] = {
        {.size = {300, 20}, .taps = {260, 12}, .mode = OLACONV_FULL},
        {.size = {700, 150}, .taps = {257, 3}, .step = {3, 1}, .mode = OLACONV_VALID},
        {.size = {2100, 5}, .taps = {3, 2}, .dilation = {1050, 2}, .groups = 2},
        {.size = {280, 31}, .taps = {256, 2}, .dtype = OLACONV_C64},
        {.size = {270, 9}, .taps = {300, 4}, .dtype = OLACONV_F64, .batch = 2},
        {.size = {300, 13}, .taps = {256, 3}, .dtype = OLACONV_F16},
    };
    check_all_wanted(solver, "cuda-passes", shapes, LENGTH_OF(shapes), is_folded_image);
}

/* Rows of an odd length start at every place in a sector. */
CUDA_SOLVER_TEST(arrays, passes_take_halves_and_odd_rows) {
    static const Shape shapes[] = {
        {.size = {9000}, .taps = {40}, .mode = OLACONV_FULL, .groups = 3},
        {.size = {2001}, .taps = {99}, .groups = 5, .dtype = OLACONV_BF16, .layer.has_bias = true},
        {.size = {20001}, .taps = {20}, .batch = 2, .dtype = OLACONV_C64},
        {.size = {70, 45}, .taps = {9, 5}, .dtype = OLACONV_F16, .layer.rectifies = true},
        {.size = {20, 25, 11}, .taps = {3, 4, 2}, .outputs = 2, .dtype = OLACONV_BF16},
    };
    check_all_wanted(solver, "cuda-passes", shapes, LENGTH_OF(shapes), has_no_copies);
}

static void dim_ends(Buffer *buffer, int64_t length, double factor) {
    for (int64_t i = 0; i < buffer_reals(buffer); i++)
        if (i < length || i >= buffer_reals(buffer) - length)
            buffer_set(buffer, i, buffer_get(buffer, i) * factor);
}

/* The first and last outputs meet only the ends of the signal and of the filter. The guard may
 * clear them a brick at a time, but not if either of those ends is faint. */
CUDA_SOLVER_TEST(arrays, faint_ends_of_a_long_correlation_keep_the_promise) {
    const Shape shape = {.size = {2000}, .taps = {1800}, .mode = OLACONV_FULL};
    for (int turn = 0; turn < 3 && strcmp(solver->name, "cuda-fused-line") == 0; turn++) {
        Trial trial = trial_of(solver, problem_of(shape));
        cr_assert(trial_open(&trial));
        dim_ends(turn == 1 ? &trial.input : &trial.weights, 520, turn == 0 ? 1 : 1e-6);
        trial_run(&trial);
        trial_verify(&trial);
        trial_close(&trial);
    }
}
