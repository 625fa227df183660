/* Filters that are too large for shared memory, which cuda-tiled takes in pieces. */
#include "tests/support/generator.h"

#include <math.h>

static const Shape shapes[] = {
    {.size = {9, 21}, .taps = {127, 127}, .boundary = OLACONV_BOUNDARY_MIRROR},
    {.size = {700},
     .taps = {5001},
     .groups = 2,
     .mode = OLACONV_VALID,
     .operation = OLACONV_CONVOLVE,
     .layer = {.has_bias = true, .smooth = OLACONV_ACTIVATION_SILU}},
    {.size = {3, 4, 6},
     .taps = {17, 19, 17},
     .boundary = OLACONV_BOUNDARY_WRAP,
     .dtype = OLACONV_F64},
    {.size = {5, 7},
     .taps = {66, 73},
     .inputs = 2,
     .outputs = 5,
     .channels_last = true,
     .boundary = OLACONV_BOUNDARY_SYMMETRIC,
     .layer = {.has_bias = true, .rectifies = true}},
    {.size = {7, 9},
     .taps = {65, 67},
     .step = {2, 3},
     .dilation = {3, 2},
     .batch = 2,
     .boundary = OLACONV_BOUNDARY_NEAREST,
     .dtype = OLACONV_C64,
     .layer.has_bias = true},
    {.size = {6, 10}, .taps = {70, 70}, .mode = OLACONV_VALID, .dtype = OLACONV_F16},
    {.size = {250, 1000}, .taps = {31, 31}, .step = {31, 31}},
};

static const char IN_PIECES[] = "-k";

/* A valid filter's `size` is that of its output. */
static olaconv_problem fitted(Shape shape) {
    for (int axis = 0; axis < shape_axes(&shape) && shape.mode == OLACONV_VALID; axis++)
        shape.size[axis] += shape.taps[axis] - 1;
    return problem_of(shape);
}

Test(cuda_large_filters, match_the_reference_in_pieces) {
    need_backend(OLACONV_BACKEND_CUDA);
    static Variants variants;
    Random random = {127};
    for (int i = 0; i < LENGTH_OF(shapes); i++) {
        const Trial trial = trial_of(solver_named("cuda-tiled"), fitted(shapes[i]));
        trial_list_variants_with(&trial, IN_PIECES, &variants);
        for (int turn = 0; turn < problem_limit(IS_BRIEF ? 1 : 8); turn++) {
            Trial forced = trial;
            trial_force_variant(&forced, random_variant(&variants, &random));
            cr_assert(trial_open(&forced));
            if (shapes[i].mode == OLACONV_VALID) /* only the last output reads it */
                buffer_set(&forced.input, buffer_reals(&forced.input) - 1, NAN);
            trial_run(&forced);
            trial_verify(&forced);
            trial_close(&forced);
        }
    }
}
