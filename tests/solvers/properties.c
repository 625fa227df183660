/* What any convolution obeys, whatever the reference says; and data that is hard on rounding. */
#include "tests/support/trial.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

/* Wrapped, so that a shift of the input is exactly a shift of the output. */
static const Shape shapes[] = {
    {.size = {18, 22},
     .taps = {5, 7},
     .inputs = 3,
     .outputs = 6,
     .boundary = OLACONV_BOUNDARY_WRAP},
    {.size = {1500}, .taps = {31}, .boundary = OLACONV_BOUNDARY_WRAP},
    {.size = {40, 68}, .taps = {7, 7}, .boundary = OLACONV_BOUNDARY_WRAP},
    {.size = {21, 35}, .taps = {4, 9}, .boundary = OLACONV_BOUNDARY_WRAP, .dtype = OLACONV_F64},
    {.size = {9, 10, 11}, .taps = {3, 2, 5}, .boundary = OLACONV_BOUNDARY_WRAP},
};

/* Runs the trial and hands over a copy of its output. */
static Buffer take_output(Trial *trial) {
    trial_run(trial);
    Buffer copy = buffer_create(&trial->problem.output, NO_DEVICE, (Margins){0, 0});
    for (int64_t i = 0; i < buffer_reals(&copy); i++)
        buffer_set(&copy, i, buffer_get(&trial->output, i));
    return copy;
}

/* For inputs and taps within 1, whose outputs are of the order of the root of the tap count. */
static void assert_near(const Trial *trial, int64_t i, double expected, const char *property) {
    const double epsilon = is_double(trial->problem.input.dtype) ? DBL_EPSILON : FLT_EPSILON;
    const double tolerance = 16 * epsilon * sqrt((double)buffer_reals(&trial->weights));
    const double actual = buffer_get(&trial->output, i);
    TRIAL_ASSERT(trial, fabs(actual - expected) <= tolerance, "%s: output %d is %.9g, not %.9g",
                 property, (int)i, actual, expected);
}

/* The element that lies `distance` further along each axis, wrapping round. */
static int64_t moved(const olaconv_tensor *tensor, int64_t element, const int64_t *distance) {
    int64_t result = element - element % tensor->stride[1];
    for (int d = 2; d < tensor->rank && d < OLACONV_MAX_RANK; d++) {
        const int64_t length = tensor->shape[d];
        const int64_t position = element / tensor->stride[d] % length;
        result += (position + distance[d - 2] + length) % length * tensor->stride[d];
    }
    return result;
}

/* Correlating an impulse at the origin leaves tap j at output pad_before - j. */
static void check_impulse(Trial *trial) {
    const olaconv_problem *problem = &trial->problem;
    pattern_fill(&trial->input, ZEROS, 1, 0);
    buffer_set(&trial->input, 0, 1);
    trial_run(trial);

    Buffer expected = buffer_create(&problem->output, NO_DEVICE, (Margins){0, 0});
    pattern_fill(&expected, ZEROS, 1, 0);
    for (int64_t tap = 0; tap < buffer_reals(&trial->weights); tap++) {
        if (tap % problem->filter.stride[0] >=
            problem->filter.stride[1]) /* a later input channel */
            continue;
        const int64_t origin = tap / problem->filter.stride[0] * problem->output.stride[1];
        int64_t distance[OLACONV_MAX_AXES] = {0};
        for (int d = 2; d < problem->filter.rank; d++)
            distance[d - 2] = problem->pad_before[d - 2] -
                              tap / problem->filter.stride[d] % problem->filter.shape[d];
        buffer_set(&expected, moved(&problem->output, origin, distance),
                   buffer_get(&trial->weights, tap));
    }
    for (int64_t i = 0; i < buffer_reals(&expected); i++)
        assert_near(trial, i, buffer_get(&expected, i), "impulse");
    buffer_destroy(&expected);
}

/* In `operand`, which is the input or the weights. */
static void check_linearity(Trial *trial, Buffer *operand) {
    Buffer first_operand = buffer_create(&operand->tensor, NO_DEVICE, (Margins){0, 0});
    pattern_fill(&first_operand, NOISE, 1, 11);
    pattern_fill(operand, NOISE, 1, 11);
    Buffer first = take_output(trial);
    pattern_fill(operand, NOISE, 1, 12);
    Buffer second = take_output(trial);

    for (int64_t i = 0; i < buffer_reals(operand); i++)
        buffer_set(operand, i,
                   0.75 * buffer_get(&first_operand, i) - 0.25 * buffer_get(operand, i));
    trial_run(trial);
    for (int64_t i = 0; i < buffer_reals(&first); i++)
        assert_near(trial, i, 0.75 * buffer_get(&first, i) - 0.25 * buffer_get(&second, i),
                    "linearity");
    buffer_destroy(&first_operand);
    buffer_destroy(&first);
    buffer_destroy(&second);
}

static void check_shift(Trial *trial) {
    static const int64_t distance[OLACONV_MAX_AXES] = {5, -3, 1};
    const olaconv_tensor *tensor = &trial->problem.input;
    Buffer input = buffer_create(tensor, NO_DEVICE, (Margins){0, 0});
    pattern_fill(&input, NOISE, 1, 13);
    pattern_fill(&trial->input, NOISE, 1, 13);
    Buffer output = take_output(trial);

    for (int64_t i = 0; i < buffer_reals(&input); i++)
        buffer_set(&trial->input, moved(tensor, i, distance), buffer_get(&input, i));
    trial_run(trial);
    for (int64_t i = 0; i < buffer_reals(&output); i++)
        assert_near(trial, moved(&trial->problem.output, i, distance), buffer_get(&output, i),
                    "shift");
    buffer_destroy(&input);
    buffer_destroy(&output);
}

SOLVER_TEST(properties, impulse_linearity_and_shift) {
    int checked = 0;
    for (int i = 0; i < LENGTH_OF(shapes); i++) {
        Trial trial = trial_of(solver, problem_of(shapes[i]));
        if (!trial_open(&trial))
            continue;
        check_linearity(&trial, &trial.input);
        check_linearity(&trial, &trial.weights);
        check_shift(&trial);
        check_impulse(&trial);
        trial_close(&trial);
        checked++;
    }
    cr_assert(checked > 0, "%s declined every shape", solver->name);
}

static void check_patterns(Trial *trial, Pattern input, Pattern taps, double scale) {
    snprintf(trial->note, sizeof trial->note, "(%s input times %g, %s taps)", pattern_name(input),
             scale, pattern_name(taps));
    trial->seed++;
    pattern_fill(&trial->input, input, scale, 2 * trial->seed);
    pattern_fill(&trial->weights, taps, 1, 2 * trial->seed + 1);
    trial_run(trial);
    trial_verify(trial);
}

/* The verifier wants a NaN or an infinity exactly where the reference has one. */
static void check_footprint(Trial *trial, double value) {
    snprintf(trial->note, sizeof trial->note, "(an input of %g)", value);
    pattern_fill(&trial->input, NOISE, 1, 1);
    pattern_fill(&trial->weights, NOISE, 1, 2);
    buffer_set(&trial->input, buffer_reals(&trial->input) / 2 + 1, value);
    trial_run(trial);
    trial_verify(trial);
}

SOLVER_TEST(properties, hard_data_stays_within_the_bounds) {
    static const Shape hard_shapes[] = {
        {.size = {24, 36}, .taps = {5, 5}, .batch = 2},
        {.size = {12, 20}, .taps = {22, 26}, .boundary = OLACONV_BOUNDARY_SYMMETRIC},
        {.size = {3060}, .taps = {3000}, .step = {2}, .mode = OLACONV_VALID},
        {.size = {100}, .taps = {70}, .inputs = 2, .dtype = OLACONV_C64},
        {.size = {12, 18}, .taps = {5, 7}, .outputs = 4},
        {.size = {9, 12}, .taps = {3, 9}, .inputs = 12, .outputs = 16},
        {.size = {6}, .taps = {1}, .inputs = 3000, .outputs = 2},
        {.size = {4, 4}, .taps = {2, 2}, .inputs = 1100, .outputs = 32},
        {.size = {5}, .taps = {3}, .inputs = 3000, .outputs = 2, .dtype = OLACONV_F64},
        {.size = {8, 9, 10}, .taps = {8, 9, 10}, .mode = OLACONV_VALID, .dtype = OLACONV_F64},
        {.size = {1500}, .taps = {700}, .step = {4}, .mode = OLACONV_VALID},
    };
    /* Each shape meets some of the pairs of an input and a filter, and between them all are met. */
    enum { SHAPES = LENGTH_OF(hard_shapes) };
    const int64_t turns = setting("OLACONV_TEST_ALL_PATTERNS", 0) ? 1 : SHAPES;
    int checked = 0;
    for (int i = 0; i < SHAPES; i++) {
        Trial trial = trial_of(solver, problem_of(hard_shapes[i]));
        trial.seed = (uint64_t)setting("OLACONV_TEST_SEED", 1);
        if (problem_work(&trial.problem) > 2 * work_limit() || !trial_open(&trial))
            continue;
        for (int pair = 0; pair < PATTERN_COUNT * PATTERN_COUNT; pair++)
            if ((pair + i) % turns == 0)
                check_patterns(&trial, (Pattern)(pair / PATTERN_COUNT),
                               (Pattern)(pair % PATTERN_COUNT), 1);
        check_patterns(&trial, NOISE, NOISE, 1e-20);
        check_patterns(&trial, NOISE, NOISE, 1e20);
        if (solver->algorithm == OLACONV_ALGORITHM_DIRECT) {
            check_footprint(&trial, NAN);
            check_footprint(&trial, INFINITY);
        }
        trial_close(&trial);
        checked++;
    }
    cr_assert(checked > 0, "%s declined every shape", solver->name);
}

/* Equal products round the same way every time, and how far depends on their bits. */
SOLVER_TEST(properties, flat_data_in_many_channels_does_not_drift) {
    static const double values[] = {0.9, 0.7, 0.1};
    for (int64_t inputs = 64; inputs <= 512; inputs *= 8)
        for (int i = 0; i < LENGTH_OF(values); i++) {
            Trial trial = trial_of(
                solver, problem_of((Shape){
                            .size = {512}, .taps = {3}, .inputs = inputs, .mode = OLACONV_VALID}));
            if (!trial_open(&trial))
                continue;
            for (int64_t k = 0; k < buffer_reals(&trial.input); k++)
                buffer_set(&trial.input, k, values[i]);
            for (int64_t k = 0; k < buffer_reals(&trial.weights); k++)
                buffer_set(&trial.weights, k, 0.3);
            trial_run(&trial);
            trial_verify(&trial);
            trial_close(&trial);
        }
}

/* A margin that pads crop away may be uninitialised, and a fill value need not be used. */
static bool check_unread_margin(const Solver *solver, Shape shape, int64_t margin, double fill) {
    shape.mode = OLACONV_VALID;
    Trial trial = trial_of(solver, problem_of(shape));
    olaconv_problem *problem = &trial.problem;
    problem->fill = fill;
    for (int axis = 0; axis < shape_axes(&shape); axis++)
        problem->pad_before[axis] = problem->pad_after[axis] = -margin;
    ASSERT_OK(olaconv_set_output(problem));
    if (!trial_open(&trial))
        return false;
    for (int64_t i = 0; i < buffer_reals(&trial.input); i++)
        for (int axis = 0; axis < shape_axes(&shape); axis++) {
            const int64_t length = problem->input.shape[2 + axis];
            const int64_t position = i / problem->input.stride[2 + axis] % length;
            if (position < margin || position >= length - margin)
                buffer_set(&trial.input, i, NAN);
        }
    trial_run(&trial);
    trial_verify(&trial);
    trial_close(&trial);
    return true;
}

SOLVER_TEST(properties, what_no_output_reads_has_no_effect) {
    static const Shape margined[] = {
        {.size = {3000}, .taps = {65}},
        {.size = {50, 52}, .taps = {7, 7}},
        {.size = {30, 31}, .taps = {4, 5}, .outputs = 4},
        {.size = {22, 25}, .taps = {3, 4}, .inputs = 2},
        {.size = {16, 17, 19}, .taps = {3, 4, 2}},
    };
    int checked = 0;
    for (int i = 0; i < LENGTH_OF(margined); i++)
        checked += check_unread_margin(solver, margined[i], 5, 0) +
                   check_unread_margin(solver, margined[i], 0, NAN) +
                   check_unread_margin(solver, margined[i], 4, 1e20);
    cr_assert(checked > 0, "%s declined every shape", solver->name);
}
