/* Chooses the outputs to check: all of them, or a fixed sample of channels and places. */
#ifndef OLACONV_SRC_VERIFY_SAMPLE_H
#define OLACONV_SRC_VERIFY_SAMPLE_H

#include "internal/solver.h"
#include "src/verify/array.h"

/* How the solver cuts the output along one spatial axis. */
typedef struct Cuts {
    Seams seams;
    int64_t step; /* from one element to the next, in the seams' positions */
} Cuts;

typedef struct Sample {
    const Array *output;
    Cuts cuts[DIMENSIONS];
    int64_t channels; /* that are checked, spread evenly from the first to the last */
    int64_t places;   /* in each of them, at most */
    bool every_place;
} Sample;

/* `products` is the number of real products in one output. The cuts start as none. */
Sample sample_plan(const Array *output, int64_t products);

/* For `number` below sample->channels; increasing. */
int64_t sample_channel(const Sample *sample, int64_t number);

/* Unless sample->every_place: writes distinct places in increasing order and returns how many. */
int64_t sample_places(const Sample *sample, int64_t channel, int64_t *places);

#endif
