/* Random numbers that are the same on every machine: SplitMix64. */
#ifndef OLACONV_TESTS_RANDOM_H
#define OLACONV_TESTS_RANDOM_H

#include "internal/basics.h"

typedef struct Random {
    uint64_t state;
} Random;

static inline uint64_t random_bits(Random *random) {
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Both ends included. */
static inline int64_t random_between(Random *random, int64_t lowest, int64_t highest) {
    return lowest + (int64_t)(random_bits(random) % (uint64_t)(highest - lowest + 1));
}

static inline bool one_in(Random *random, int64_t chances) {
    return random_between(random, 1, chances) == 1;
}

/* From 0 up to 1, with all the bits of a double. */
static inline double random_fraction(Random *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

#endif
