/* An FFT in double precision over one patch, for one output channel. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_DOUBLE_FFT_H
#define OLACONV_SRC_COMPOSE_GUARD_DOUBLE_FFT_H

#include "internal/cpu/guard.h"

/* The fastest candidate on one thread. Its solver is NULL if there is none. */
Node plan_double_fft(const Geometry *patch, const DeviceFacts *facts);

typedef enum TapKind {
    OWN_TAPS,
    INDICATOR_TAPS, /* 1 for each tap that is not 0 */
    BOX_TAPS,       /* 1 for every tap */
    MAGNITUDE_TAPS, /* each one's larger part, without its sign */
    HIGH_TAPS,      /* the nearest whole numbers of `tap_unit` */
    LOW_TAPS,       /* what those leave */
    TAP_KINDS,
} TapKind;

/* One thread's memory for a node that has been set up. */
typedef struct DoubleFft {
    const Node *node;
    void *filter_state, *workspace;
    int64_t channel;         /* of the job's, whose taps these are */
    double *weights;         /* [input channel][z][y][x], of the node's tap type */
    double *real_taps;       /* as direct/cpu/taps.h lays them out */
    double *derived_weights; /* of the kind that was prepared last */
    double magnitudes;       /* the sum of those of the real taps */
    double tap_unit;         /* a power of two */
    const TapSummary *summary;
    const TapSizes *sizes;
    void *spectra[TAP_KINDS];
    bool is_prepared[TAP_KINDS];
} DoubleFft;

/* Whether or not it fails, the result goes to double_fft_destroy. So may one of zeros. */
olaconv_status double_fft_create(DoubleFft *fft, const Node *node);
void double_fft_destroy(DoubleFft *fft);

/* What those take, with the tables. */
int64_t double_fft_bytes(const Node *node);

void double_fft_select(DoubleFft *fft, const Job *job, int64_t channel);

/* Marks the sums that may break the promise. */
void convolve_guarded(DoubleFft *fft, Promise promise, const double *samples, double *sums);

void convolve_bare(DoubleFft *fft, TapKind kind, const double *samples, double *sums);

/* A bound on its error, from the largest sample and the taps' two norms, away from underflow. */
static inline double bare_error(const Geometry *shape, double largest, double magnitudes,
                                double norm) {
    return tile_error(shape->sum_dtype, (TilePeaks){largest, largest * magnitudes, 0, magnitudes},
                      norm);
}

/* The samples to convolve with MAGNITUDE_TAPS, for a lower bound on each A. They may be in place.
 */
void take_magnitudes(const Geometry *shape, const double *samples, double *magnitudes);

/* For magnitudes below 2^51. */
static inline double nearest_whole(double value) {
    return (double)(int64_t)(value + copysign(0.5, value));
}

#endif
