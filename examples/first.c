/* cc first.c $(pkg-config --cflags --libs olaconv) */
#include <olaconv/olaconv.h>
#include <olaconv/verify.h>
#include <stdio.h>

int main(void) {
    const float signal[5] = {1, 2, 3, 4, 5}, taps[3] = {1, 0, -1};
    float result[7];

    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CONVOLVE;
    problem.input = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, 5}); /* batch, channel, x */
    problem.filter = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, 3});
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;

    olaconv_plan *plan = NULL;
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    if (olaconv_set_mode(&problem, OLACONV_FULL) ||
        olaconv_convolve(&problem, NULL, signal, &weights, result) ||
        olaconv_verify(&problem, NULL, signal, &weights, result, NULL) ||
        olaconv_plan_create(&plan, &problem, NULL) || /* only to see what was chosen */
        olaconv_plan_candidate(plan, 0, &chosen)) {
        fprintf(stderr, "%s\n", olaconv_last_error());
        return 1;
    }
    for (int i = 0; i < 7; i++)
        printf("%g ", result[i]); /* 1 2 2 2 2 -4 -5 */
    printf("\nsolver: %s\n", chosen.name);
    olaconv_plan_destroy(plan);
    return 0;
}
