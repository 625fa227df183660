/* The arrays that people bring: bytes, colours, Gaussians and resampled signals. Random problems
 * are mostly within one tile, so these are large enough to have seams, and meet every family of a
 * solver's variants. */
#include "tests/support/trial.h"

#include <math.h>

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
