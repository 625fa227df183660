/* Noticing filters that are outer products. */
#include "olaconv/verify.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"
#include "tests/support/shape.h"

#include <math.h>

static bool separates(olaconv_tensor filter, const void *values, void *factors) {
    int is_separable = -1;
    ASSERT_OK(olaconv_separate(&filter, values, factors, &is_separable));
    return is_separable;
}

Test(interface, whole_taps_get_whole_factors) {
    const olaconv_tensor filter = olaconv_packed(OLACONV_F32, 4, (int64_t[]){1, 1, 3, 3});
    float taps[] = {-3, 0, 9, -10, 0, 30, -3, 0, 9}, factors[6];
    cr_assert(separates(filter, taps, factors));
    cr_expect_arr_eq(factors, ((float[]){3, 10, 3, -1, 0, 3}), sizeof factors);
    taps[1] = 1e-30F;
    cr_expect_not(separates(filter, taps, factors), "a tap where the factors have none");
    taps[1] = NAN;
    cr_expect_not(separates(filter, taps, factors));
    EXPECT_REFUSAL(olaconv_separate(&filter, taps, taps + 8, &(int){0}), OLACONV_ERROR_INVALID,
                   "overlaps");
    EXPECT_REFUSAL(olaconv_separate(&filter, taps, NULL, &(int){0}), OLACONV_ERROR_INVALID,
                   "factors");
}

Test(interface, rounded_products_are_separable_and_changed_ones_are_not) {
    enum { SIDE = 7, TAPS = SIDE * SIDE * SIDE };
    const olaconv_tensor filter =
        olaconv_packed(OLACONV_F64, 5, (int64_t[]){1, 1, SIDE, SIDE, SIDE});
    for (uint64_t seed = 0; seed < 50; seed++) {
        Random random = {seed};
        double lines[3][SIDE], taps[TAPS], factors[3 * SIDE];
        for (int i = 0; i < 3 * SIDE; i++)
            lines[i / SIDE][i % SIDE] = random_fraction(&random) - 0.3;
        for (int i = 0; i < TAPS; i++)
            taps[i] =
                lines[0][i / SIDE / SIDE] * lines[1][i / SIDE % SIDE] * lines[2][i % SIDE] / 3;
        cr_expect(separates(filter, taps, factors), "seed %d", (int)seed);
        taps[random_between(&random, 0, TAPS - 1)] *= 1 + 1e-13;
        cr_expect_not(separates(filter, taps, factors), "seed %d", (int)seed);
    }
}

Test(interface, one_call_runs_the_factors_that_it_finds) {
    enum { SIZE = 96, SIDE = 15 };
    olaconv_problem problem = problem_of((Shape){.size = {SIZE, SIZE}, .taps = {SIDE, SIDE}});
    static float input[SIZE * SIZE], noticed[SIZE * SIZE], stated[SIZE * SIZE];
    float taps[SIDE * SIDE], factors[2 * SIDE];
    Random random = {1};
    for (int i = 0; i < SIZE * SIZE; i++)
        input[i] = (float)random_fraction(&random);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            taps[y * SIDE + x] =
                (float)(exp(-0.1 * (y - 7) * (y - 7)) * exp(-0.05 * (x - 6) * (x - 6)));
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CPU;
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;
    ASSERT_OK(olaconv_convolve(&problem, &options, input, &weights, noticed));
    ASSERT_OK(olaconv_verify(&problem, &options, input, &weights, noticed, NULL));

    cr_assert(separates(problem.filter, taps, factors));
    problem.separable = 1;
    weights.values = factors;
    ASSERT_OK(olaconv_convolve(&problem, &options, input, &weights, stated));
    cr_expect_arr_eq(noticed, stated, sizeof stated);
}
