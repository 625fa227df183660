/* Contains NaN and infinity: after the solver, a pass *repairs* each result that is not finite, by
 * computing it again from the definition.
 *
 * No sum or product turns a value that is not finite into one that is. So a finite result has met
 * none, and is right. An FFT needs the repair, and a direct solver only if terms are skipped.
 *
 * The pass need not read every result. Along one axis, those that a sample spoils form a stretch of
 * some least length, unless the output's edge cuts it short: an FFT's block, or a direct solver's
 * footprint. So the results are dealt into *combs* that span no more than that. A stretch cannot
 * lie between a comb's first and last teeth, and if those two are finite, so are the rest.
 *
 * A candidate that `repairs_itself` needs no pass, and gets only the taps for its repair. */
#ifndef OLACONV_SRC_ADAPTER_REPAIR_H
#define OLACONV_SRC_ADAPTER_REPAIR_H

#include "internal/doubt.h"

BEGIN_C_LINKAGE

/* Adds the repair, with its time and its taps, to a candidate that needs it. False if the candidate
 * cannot be repaired. */
bool add_repair(Candidate *candidate, const Solver *solver, const Request *request, bool contains);

/* As the solver's own functions, and then whatever the candidate's repair needs. */
olaconv_status prepare_for_repair(const Solver *solver, const FilterJob *job);
olaconv_status run_and_repair(const Solver *solver, const Job *job);

/* A comb is up to `teeth` results, a *gap* apart along `axis`. */
typedef struct Combs {
    int axis;
    int gap_bits, teeth;
    int64_t length; /* the results along that axis */
} Combs;

static inline HOST_DEVICE int64_t comb_gap(const Combs *combs) {
    return INT64_C(1) << combs->gap_bits;
}

/* As many neighbouring combs as the gap interlock, so that their first teeth lie side by side. */
static inline HOST_DEVICE int64_t first_tooth(const Combs *combs, int64_t comb) {
    const int64_t place = comb & (comb_gap(combs) - 1);
    return (comb - place) * combs->teeth + place;
}

static inline HOST_DEVICE int64_t last_tooth(const Combs *combs, int64_t first) {
    const int64_t gaps = smaller(combs->teeth - 1, (combs->length - 1 - first) >> combs->gap_bits);
    return first + (gaps << combs->gap_bits);
}

/* A geometry with one result for each comb. */
Geometry comb_geometry(const Geometry *geometry, const Combs *combs);

enum { CPU_GAP_BITS = 7 }; /* along X */

/* `least` is the doubt of a channel whose taps are all finite and nonzero. */
olaconv_status prepare_repair_on_cpu(const FilterJob *job, Doubt least);
olaconv_status prepare_repair_on_gpu(const FilterJob *job, Doubt least);
olaconv_status repair_on_cpu(const Job *job, const Combs *combs);
olaconv_status repair_on_gpu(const Job *job, const Combs *combs);
double cpu_probe_seconds(const DeviceFacts *facts, const Geometry *combed);

END_C_LINKAGE

#endif
