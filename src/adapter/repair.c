#include "src/adapter/repair.h"

#include "direct/cpu/taps.h"
#include "internal/gpu_cost.h"
#include "src/adapter/adapter.h"

/* One thread repairs a comb, so longer ones would leave too few at work. */
enum { MAX_TEETH = 128 };

/* What a repair within the solver's kernel adds to its time. */
static const double OWN_REPAIR_SHARE = 0.03;

static bool spreads(const Solver *solver) {
    return solver->algorithm == OLACONV_ALGORITHM_FFT;
}

/* These can turn -infinity into a finite number. */
static bool hides_infinity(const Geometry *geometry) {
    return geometry->epilogue.rectifies || geometry->epilogue.pooling;
}

/* Consecutive results along one axis, all of which a sample spoils if it spoils one. */
typedef struct Stretch {
    int axis;
    int64_t length;
} Stretch;

/* Only along the slowest axis that is cut: some kernels sum directly along the faster ones. A chunk
 * may end in a short block, and dilation may interleave blocks. */
static Stretch block_stretch(const Geometry *geometry, const Candidate *candidate) {
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        const Seams *seams = &candidate->seams[along];
        if (seams->period > (axis->taps == 1 ? axis->step : 0))
            return (Stretch){along,
                             seams->chunk || axis->dilation > 1 ? 0 : seams->period / axis->step};
    }
    return (Stretch){X, 0};
}

/* A direct solver multiplies by zero taps too, so it spoils the filter's whole box. */
static Stretch footprint_stretch(const Geometry *geometry) {
    for (int along = 0; along < AXES && !hides_infinity(geometry); along++) {
        const Axis *axis = &geometry->axis[along];
        if (axis->dilation == 1 && axis->taps > axis->step)
            return (Stretch){along, axis->taps / axis->step};
    }
    return (Stretch){X, 0};
}

/* On a GPU, the narrowest gap at which a comb spans the stretch, up to a warp's width. */
static int gap_bits_along_x(const Solver *solver, int64_t stretch) {
    if (solver->backend == OLACONV_BACKEND_CPU)
        return CPU_GAP_BITS;
    int bits = 0;
    while (bits < 5 && stretch >> bits >= MAX_TEETH)
        bits++;
    return bits;
}

static Combs combs_of(const Solver *solver, const Geometry *geometry, const Candidate *candidate) {
    const Stretch stretch =
        spreads(solver) ? block_stretch(geometry, candidate) : footprint_stretch(geometry);
    const int gap_bits = stretch.axis == X ? gap_bits_along_x(solver, stretch.length) : 0;
    return (Combs){stretch.axis, gap_bits,
                   (int)smaller((stretch.length >> gap_bits) + 1, MAX_TEETH),
                   pool_along(geometry, stretch.axis).results};
}

Geometry comb_geometry(const Geometry *geometry, const Combs *combs) {
    const int64_t gap = comb_gap(combs), span = gap * combs->teeth;
    Geometry combed = *geometry;
    for (int axis = 0; axis < AXES; axis++)
        combed.axis[axis].output = pool_along(geometry, axis).results;
    combed.axis[combs->axis].output =
        combs->length / span * gap + smaller(combs->length % span, gap);
    combed.epilogue.pooling = OLACONV_POOLING_NONE;
    return combed;
}

/* On clean data. */
static double repair_seconds(const Solver *solver, const DeviceFacts *facts,
                             const Geometry *geometry, const Candidate *candidate) {
    static const double SLOTS_PER_COMB = 150;
    const Combs combs = combs_of(solver, geometry, candidate);
    const Geometry combed = comb_geometry(geometry, &combs);
    if (solver->backend == OLACONV_BACKEND_CPU)
        return cpu_probe_seconds(facts, &combed);
    const double count = (double)result_count(&combed);
    const double bytes = 2 * count * (double)element_bytes(geometry->output_dtype);
    return LAUNCH_SECONDS +
           overlapped(memory_seconds(facts, bytes), issue_seconds(facts, count * SLOTS_PER_COMB));
}

static int64_t repair_bytes(const Solver *solver, const Geometry *geometry) {
    const int64_t taps =
        solver->backend == OLACONV_BACKEND_CPU
            ? real_taps_bytes(geometry)
            : saturating_product(channel_pair_count(geometry) * tap_count(geometry),
                                 element_bytes(geometry->filter_dtype));
    return doubt_bytes(geometry) + round_up(taps, BUFFER_ALIGNMENT);
}

bool add_repair(Candidate *candidate, const Solver *solver, const Request *request, bool contains) {
    const bool is_needed = request->geometry->skips_zero_taps || request->geometry->skips_padding ||
                           (contains && spreads(solver));
    if (!is_needed || request->geometry->dtype == OLACONV_I8)
        return true;
    /* A zero tap gives only NaN, which every epilogue keeps; an FFT can give anything. Its form
     * with a finishing pass is repaired before that pass. */
    const Geometry inner = adapted_geometry(request->geometry, &candidate->adaptation);
    if (spreads(solver) && hides_infinity(&inner))
        return false;
    candidate->adaptation.repairs = true;
    candidate->filter_bytes += repair_bytes(solver, &inner);
    candidate->seconds += candidate->repairs_itself
                              ? OWN_REPAIR_SHARE * candidate->seconds
                              : (double)divide_up(request->geometry->batch, inner.batch) *
                                    repair_seconds(solver, request->facts, &inner, candidate);
    return true;
}

olaconv_status prepare_for_repair(const Solver *solver, const FilterJob *job) {
    if (!job->candidate->adaptation.repairs)
        return solver->prepare_filter(job);
    const int64_t bytes = repair_bytes(solver, job->geometry);
    Candidate candidate = *job->candidate;
    candidate.filter_bytes -= bytes;
    FilterJob own = *job;
    own.candidate = &candidate;
    own.prepared = (char *)job->prepared + bytes;
    TRY(solver->prepare_filter(&own));

    const Doubt least = spreads(solver) ? DOUBT_NON_FINITE : DOUBT_NONE;
#ifdef OLACONV_WITH_CUDA
    if (solver->backend == OLACONV_BACKEND_CUDA)
        return prepare_repair_on_gpu(job, least);
#endif
    return prepare_repair_on_cpu(job, least);
}

olaconv_status run_and_repair(const Solver *solver, const Job *job) {
    if (!job->candidate->adaptation.repairs)
        return solver->run(job);
    Job own = *job;
    own.repair = job->filter;
    own.filter = (const char *)job->filter + repair_bytes(solver, job->geometry);
    TRY(solver->run(&own));
    if (job->candidate->repairs_itself)
        return OLACONV_OK;

    const Combs combs = combs_of(solver, job->geometry, job->candidate);
#ifdef OLACONV_WITH_CUDA
    if (solver->backend == OLACONV_BACKEND_CUDA)
        return repair_on_gpu(&own, &combs);
#endif
    return repair_on_cpu(&own, &combs);
}
