/* Kinds of fault that convolution libraries have shipped, each on every solver. The worked examples
 * in solvers/answers.c are lines with one channel, which some solvers decline. Here each kind is
 * tried on several forms, and a solver that takes none of them fails. */
#include "tests/support/trial.h"

#include <math.h>

static const Shape forms[] = {
    {.size = {50}, .taps = {7}, .batch = 2},
    {.size = {9, 12}, .taps = {5, 7}, .batch = 2},
    {.size = {9, 12}, .taps = {5, 7}, .batch = 2, .groups = 4, .channels_last = true},
    {.size = {9, 12}, .taps = {3, 5}, .batch = 2, .inputs = 3, .outputs = 10},
};

/* False if the solver declines. */
typedef bool Check(const Solver *solver, Shape shape);

static void on_every_form(const Solver *solver, Check *check, const char *kind) {
    int checked = 0;
    for (int i = 0; i < LENGTH_OF(forms); i++)
        checked += check(solver, forms[i]);
    cr_expect(checked > 0, "%s declined every form in %s: %s", solver->name, kind,
              olaconv_last_error());
}
#define ON_EVERY_FORM(check) on_every_form(solver, check, #check)

/* The filter is longer than the input, so the border repeats the input more than once. */
static bool borders_wider_than_the_input(const Solver *solver, Shape shape) {
    for (int axis = 0; axis < shape_axes(&shape); axis++)
        shape.size[axis] = 2;
    bool is_taken = true;
    for (int boundary = 0; boundary <= OLACONV_BOUNDARY_WRAP && is_taken; boundary++) {
        shape.boundary = (olaconv_boundary)boundary;
        Trial trial = trial_of(solver, problem_of(shape));
        is_taken = trial_check(&trial);
    }
    return is_taken;
}

/* One sample has no neighbour to mirror, so a period of 2 (n - 1) would be 0. */
static bool axes_of_length_one(const Solver *solver, Shape shape) {
    shape.size[0] = shape.size[shape_axes(&shape) - 1] = 1;
    shape.mode = OLACONV_FULL;
    Trial zeros = trial_of(solver, problem_of(shape));
    shape.boundary = OLACONV_BOUNDARY_MIRROR;
    Trial mirrored = trial_of(solver, problem_of(shape));
    return trial_check(&zeros) && trial_check(&mirrored);
}

static bool negative_strides(const Solver *solver, Shape shape) {
    Trial trial = trial_of(solver, problem_of(shape));
    for (int d = 0; d < trial.problem.input.rank; d++) {
        trial.problem.input.stride[d] *= -1;
        trial.problem.filter.stride[d] *= -1;
        trial.problem.output.stride[d] *= -1;
    }
    return trial_check(&trial);
}

static bool zero_strides(const Solver *solver, Shape shape) {
    bool is_taken = false;
    for (int d = 0; d < 2 + shape_axes(&shape); d++) {
        Trial trial = trial_of(solver, problem_of(shape));
        trial.problem.input.stride[d] = trial.problem.filter.stride[d] = 0;
        is_taken |= trial_check(&trial);
    }
    return is_taken;
}

/* The rows are whole vectors long, so only the pointers rule out wide accesses. */
static bool pointers_aligned_only_to_an_element(const Solver *solver, Shape shape) {
    shape.size[shape_axes(&shape) - 1] = 16;
    Trial trial = trial_of(solver, problem_of(shape));
    trial.misalignment = 1;
    return trial_check(&trial);
}

/* 4097 needs 13 bits, and a half or TF32 keeps 11. The filter takes the difference of two
 * neighbours, so a rounded input would give 0 where 1 or -1 is right. */
static bool inputs_are_not_rounded(const Solver *solver, Shape shape) {
    shape.mode = OLACONV_VALID;
    shape.size[shape_axes(&shape) - 1] += shape.taps[shape_axes(&shape) - 1] - 1;
    Trial trial = trial_of(solver, problem_of(shape));
    if (!trial_open(&trial))
        return false;
    for (int64_t i = 0; i < buffer_reals(&trial.input); i++)
        buffer_set(&trial.input, i, (double)(4097 - i % 2));
    const int64_t taps = buffer_reals(&trial.weights) / trial.problem.filter.shape[0];
    for (int64_t i = 0; i < buffer_reals(&trial.weights); i++)
        buffer_set(&trial.weights, i, i % taps == 0 ? 1 : i % taps == 1 ? -1 : 0);
    trial_run(&trial);
    for (int64_t i = 0; i < buffer_reals(&trial.output); i++) {
        const double actual = buffer_get(&trial.output, i), expected = i % 2 ? -1 : 1;
        TRIAL_ASSERT(&trial, fabs(actual - expected) < 0.01, "output %d is %.9g, not %g", (int)i,
                     actual, expected);
    }
    trial_close(&trial);
    return true;
}

static bool an_overlapping_output_is_refused(const Solver *solver, Shape shape) {
    Trial trial = trial_of(solver, problem_of(shape));
    if (!trial_open(&trial))
        return false;
    trial_upload(&trial);
    Trial in_place = trial;
    in_place.input = trial.output;
    EXPECT_REFUSAL(trial_execute(&in_place, NULL), OLACONV_ERROR_INVALID, "output overlaps input");
    TRIAL_ASSERT(&trial, buffer_is_unchanged(&trial.output), "%s", "a refused call wrote");
    trial_close(&trial);
    return true;
}

/* In the full mode, the pads alone would make an output. A solver that needs rows may decline, and
 * then the planner must find another. */
static bool an_empty_axis_writes_nothing(const Solver *solver, Shape shape) {
    Trial trial = trial_of(solver, problem_of(shape));
    if (!trial_open(&trial))
        return false;
    trial_upload(&trial);
    const olaconv_weights weights = trial_weights(&trial);
    void *input = buffer_data(&trial.input), *output = buffer_data(&trial.output);
    for (int d = 2; d < trial.problem.input.rank; d++) {
        olaconv_options options = trial_options(&trial);
        olaconv_problem empty = trial.problem;
        empty.input.shape[d] = 0;
        TRIAL_OK(&trial, olaconv_set_mode(&empty, OLACONV_FULL));
        TRIAL_ASSERT(&trial, tensor_count(&empty.output) == 0, "axis %d has outputs", d);
        if (olaconv_convolve(&empty, &options, input, &weights, output) ==
            OLACONV_ERROR_UNSUPPORTED)
            options.solver = NULL;
        TRIAL_OK(&trial, olaconv_convolve(&empty, &options, input, &weights, output));
    }
    TRIAL_ASSERT(&trial, buffer_is_unchanged(&trial.output), "%s", "an empty input wrote");
    trial_close(&trial);
    return true;
}

static void check_conjugates(const Solver *solver, Shape shape) {
    shape.dtype = OLACONV_C64;
    for (int flips = 0; flips < 2; flips++) {
        shape.operation = flips ? OLACONV_CONVOLVE : OLACONV_CORRELATE;
        Trial trial = trial_of(solver, problem_of(shape));
        trial.problem.conjugate = 1;
        trial_check(&trial);
    }
}

SOLVER_TEST(faults, of_other_libraries_are_absent) {
    ON_EVERY_FORM(borders_wider_than_the_input);
    ON_EVERY_FORM(axes_of_length_one);
    ON_EVERY_FORM(negative_strides);
    ON_EVERY_FORM(zero_strides);
    ON_EVERY_FORM(pointers_aligned_only_to_an_element);
    ON_EVERY_FORM(inputs_are_not_rounded);
    ON_EVERY_FORM(an_overlapping_output_is_refused);
    ON_EVERY_FORM(an_empty_axis_writes_nothing);
}

/* This is skipped for a solver that takes only real data. */
SOLVER_TEST(faults, no_path_forgets_to_conjugate) {
    for (int i = 0; i < LENGTH_OF(forms); i++)
        check_conjugates(solver, forms[i]);
}
