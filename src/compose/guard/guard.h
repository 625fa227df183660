/* Keeps the accuracy promise round an FFT on the CPU. internal/guard.h has the solver's part.
 *
 *     FFT --> marks --> patches with many: further FFTs in double   refine.c, ladder.c
 *                   --> sections still full: the direct solver      sections.c
 *                   --> what is left: direct sums                   direct_sums.c
 *
 * The solver sets a few NaNs, infinities and spikes aside by itself. More of them, or an overflow
 * in a transform, mark their whole tile.
 */
#ifndef OLACONV_SRC_COMPOSE_GUARD_GUARD_H
#define OLACONV_SRC_COMPOSE_GUARD_GUARD_H

#include "internal/solver.h"

/* The guard's part of a prepared filter, which follows that of internal/repair.h. */
int64_t guard_bytes(const Geometry *geometry);
void prepare_guard(const FilterJob *job);

/* Runs the job's one child, and computes again what that marks. */
olaconv_status run_guarded(const Job *job, const DeviceFacts *facts);

#endif
