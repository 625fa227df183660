/* The stand-in for cuFFT, and with it the CPU's transform, against the definition of the DFT. */
#include "internal/basics.h"

#include <complex.h>
#include <criterion/criterion.h>
#include <cufft.h>
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

enum { RANK = 3, BATCH = 5, FREQUENCIES_CHECKED = 48 };

typedef long double complex Exact;

/* Noise in [-1, 1) that a float holds exactly. */
static double sample(long long index) {
    uint64_t bits = (uint64_t)(index + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9U;
    return (double)(bits >> 40) / (1 << 23) - 1;
}

/* One frequency of one array of samples. `roots` holds the powers of the root of order `points`. */
static Exact exact_frequency(const long long size[RANK], long long points, const Exact *roots,
                             long long array, long long frequency) {
    Exact sum = 0;
    for (long long point = 0; point < points; point++) {
        long long power = 0, inner = 1;
        for (int axis = RANK - 1; axis >= 0; inner *= size[axis--])
            power += (point / inner) * (frequency / inner) % size[axis] * (points / size[axis]);
        const long long index = 2 * (array * points + point);
        sum += (sample(index) + sample(index + 1) * I) * roots[power % points];
    }
    return sum;
}

static void transform(long long size[RANK], cufftType type, int direction, void *data) {
    cufftHandle plan;
    size_t work_bytes;
    cr_assert_eq(cufftCreate(&plan), CUFFT_SUCCESS);
    cr_assert_eq(
        cufftMakePlanMany64(plan, RANK, size, NULL, 1, 0, NULL, 1, 0, type, BATCH, &work_bytes),
        CUFFT_SUCCESS);
    cr_assert_eq(type == CUFFT_C2C ? cufftExecC2C(plan, data, data, direction)
                                   : cufftExecZ2Z(plan, data, data, direction),
                 CUFFT_SUCCESS);
    cr_assert_eq(cufftDestroy(plan), CUFFT_SUCCESS);
}

/* The relative L2 error over frequencies that are spread through all the arrays. */
static void check_size(long long z, long long y, long long x, int direction) {
    long long size[RANK] = {z, y, x};
    const long long points = z * y * x, reals = points * BATCH * 2;
    float *singles = malloc(reals * sizeof *singles);
    double *doubles = malloc(reals * sizeof *doubles);
    Exact *roots = malloc(points * sizeof *roots);
    if (!singles || !doubles || !roots)
        abort();
    for (long long i = 0; i < reals; i++)
        doubles[i] = singles[i] = (float)sample(i);
    for (long long power = 0; power < points; power++)
        roots[power] = cexpl(2 * acosl(-1) * direction * power / points * I);
    transform(size, CUFFT_C2C, direction, singles);
    transform(size, CUFFT_Z2Z, direction, doubles);

    long double norm = 0, single_error = 0, double_error = 0;
    for (long long check = 0; check < FREQUENCIES_CHECKED; check++) {
        const long long array = check % BATCH, frequency = check * 7919 % points;
        const Exact exact = exact_frequency(size, points, roots, array, frequency);
        const long long index = 2 * (array * points + frequency);
        norm = hypotl(norm, cabsl(exact));
        single_error = hypotl(single_error, cabsl(singles[index] + singles[index + 1] * I - exact));
        double_error = hypotl(double_error, cabsl(doubles[index] + doubles[index + 1] * I - exact));
    }
    cr_expect(single_error <= 2.5e-7 * norm && double_error <= 5e-16 * norm,
              "%lld x %lld x %lld: relative errors %.2Lg in float and %.2Lg in double", z, y, x,
              single_error / norm, double_error / norm);
    free(singles);
    free(doubles);
    free(roots);
}

Test(cufft, transforms_every_short_line_and_some_long_ones) {
    for (long long twos = 1; twos <= 512; twos *= 2)
        for (long long threes = twos; threes <= 512; threes *= 3)
            for (long long size = threes; size <= 512; size *= 5)
                check_size(1, 1, size, size % 3 ? CUFFT_FORWARD : CUFFT_INVERSE);
    const long long long_sizes[] = {2187, 3125, 4096, 9000, 32768};
    for (int i = 0; i < LENGTH_OF(long_sizes); i++)
        check_size(1, 1, long_sizes[i], CUFFT_FORWARD);
}

Test(cufft, transforms_every_combination_of_axes) {
    const long long sizes[] = {1, 2, 5, 18};
    for (int z = 0; z < LENGTH_OF(sizes); z++)
        for (int y = 0; y < LENGTH_OF(sizes); y++)
            for (int x = 0; x < LENGTH_OF(sizes); x++)
                check_size(sizes[z], sizes[y], sizes[x], z % 2 ? CUFFT_INVERSE : CUFFT_FORWARD);
    check_size(1, 96, 64, CUFFT_FORWARD);
    check_size(128, 1, 1, CUFFT_INVERSE);
}

Test(cufft, is_found_by_its_soname) {
    void *library = dlopen("libcufft.so.0", RTLD_NOW);
    cr_assert_not_null(library, "%s", dlerror());
    cr_expect_not_null(dlsym(library, "cufftMakePlanMany64"));
    dlclose(library);
}
