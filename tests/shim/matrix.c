/* A tensor core's TF32 product, with its roundings: operands are cut to 11 bits, and each term and
 * the sum are truncated, not rounded. */
#include "shim.h"

#include <math.h>
#include <string.h>

enum { MAX_WARPS = 32 };

typedef struct Operands {
    float a[16][8], b[8][8];
} Operands;

/* A lane can be one product ahead of another, never two, so two sets of operands take turns. */
static _Thread_local Operands operands[MAX_WARPS][2];
static _Thread_local unsigned char turns[MAX_WARPS][WARP_THREADS];

static float cut_to_tf32(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= ~UINT32_C(0x1fff);
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/* Adds terms that have each lost their bits below 2^-25 of the largest one. */
static double truncated_sum(const double *terms, int count, double largest) {
    uint64_t bits;
    memcpy(&bits, &largest, sizeof bits);
    bits &= UINT64_C(0x7ff) << 52;
    memcpy(&largest, &bits, sizeof bits);
    const double unit = largest * 0x1p-25, units = 1 / unit;
    int64_t sum = 0;
    for (int i = 0; i < count; i++)
        sum += (int64_t)(terms[i] * units);
    return (double)sum * unit;
}

static float add_products(float sum, const float *a, const float *b, int count) {
    double terms[9] = {sum}, largest = fabs((double)sum), exact = sum;
    for (int k = 0; k < count; k++) {
        terms[k + 1] = (double)a[k] * b[k];
        largest = fabs(terms[k + 1]) > largest ? fabs(terms[k + 1]) : largest;
        exact += terms[k + 1];
    }
    if (!isfinite(exact) || largest == 0)
        return (float)exact;
    const double total = truncated_sum(terms, count + 1, largest);
    const float nearest = (float)total;
    return isfinite(nearest) && fabs((double)nearest) > fabs(total) ? nextafterf(nearest, 0)
                                                                    : nearest;
}

void shim_matrix_product(float sums[4], const float *a, const float *b, int halves) {
    const unsigned thread = shim_running_thread();
    const unsigned warp = thread / WARP_THREADS, lane = thread % WARP_THREADS;
    const size_t g = lane / 4, t = lane % 4;
    Operands *shared = &operands[warp][turns[warp][lane] ^= 1];
    for (size_t half = 0; half < (size_t)halves; half++) {
        shared->a[g][t + 4 * half] = cut_to_tf32(a[2 * half]);
        shared->a[g + 8][t + 4 * half] = cut_to_tf32(a[2 * half + 1]);
        shared->b[g][t + 4 * half] = cut_to_tf32(b[half]);
    }
    shim_warp_exchange(~0U, 0, lane);
    for (size_t i = 0; i < 4; i++)
        sums[i] =
            add_products(sums[i], shared->a[g + i / 2 * 8], shared->b[2 * t + i % 2], 4 * halves);
}
