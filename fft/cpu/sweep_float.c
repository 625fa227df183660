/* The FFT's kernels for float. */
#define REAL float
#include "fft/cpu/sweep_template.h"

void run_sweeps_float(const Transform *transform, TransformDirection direction, void *data,
                      int64_t count, void *scratch) {
    run_sweeps(transform, direction, data, count, scratch);
}
