/* Contains NaN and infinity. After the wrapped solver, a pass *repairs* each result that is not
 * finite, by computing it again as a direct sum.
 *
 * No sum or product turns a value that is not finite into one that is. So a finite result has met
 * none, and is right. An FFT needs the repair, and a direct solver only if terms are skipped. A
 * candidate that `repairs_itself` needs no pass, and gets only the taps for its repair.
 *
 * An FFT on the CPU gets the guard of guard/guard.h instead, which also keeps it accurate. */
#include "direct/cpu/taps.h"
#include "internal/gpu_cost.h"
#include "runtime/error.h"
#include "src/compose/guard/guard.h"
#include "src/compose/segments.h"
#include "src/compose/wrapper.h"

/* One thread repairs a segment, so longer ones would leave too few at work. */
enum { MAX_SEGMENT_RESULTS = 128 };

/* What a repair within the solver's kernel adds to its time. */
static const double OWN_REPAIR_SHARE = 0.03, GUARD_SHARE = 0.1;

static bool spreads(const Solver *solver) {
    return solver->algorithm == OLACONV_ALGORITHM_FFT;
}

static bool is_guarded(const Solver *solver) {
    return spreads(solver) && solver->backend == OLACONV_BACKEND_CPU;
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

/* On a GPU, the narrowest gap at which a segment spans the stretch, up to a warp's width. */
static int gap_bits_along_x(const Solver *solver, int64_t stretch) {
    if (solver->backend == OLACONV_BACKEND_CPU)
        return CPU_GAP_BITS;
    int bits = 0;
    while (bits < 5 && stretch >> bits >= MAX_SEGMENT_RESULTS)
        bits++;
    return bits;
}

static Segments segments_of(const Solver *solver, const Geometry *geometry,
                            const Candidate *candidate) {
    const Stretch stretch =
        spreads(solver) ? block_stretch(geometry, candidate) : footprint_stretch(geometry);
    const int gap_bits = stretch.axis == X ? gap_bits_along_x(solver, stretch.length) : 0;
    return (Segments){stretch.axis, gap_bits,
                      (int)smaller((stretch.length >> gap_bits) + 1, MAX_SEGMENT_RESULTS),
                      pool_along(geometry, stretch.axis).results};
}

/* On clean data. */
static double repair_seconds(const Solver *solver, const DeviceFacts *facts,
                             const Geometry *geometry, const Candidate *candidate) {
    static const double SLOTS_PER_SEGMENT = 150;
    const Segments segments = segments_of(solver, geometry, candidate);
    const Geometry segmented = segment_geometry(geometry, &segments);
    if (solver->backend == OLACONV_BACKEND_CPU)
        return cpu_probe_seconds(facts, &segmented);
    const double count = (double)result_count(&segmented);
    const double bytes = 2 * count * (double)element_bytes(geometry->output_dtype);
    return LAUNCH_SECONDS + overlapped(memory_seconds(facts, bytes),
                                       issue_seconds(facts, count * SLOTS_PER_SEGMENT));
}

static int64_t repair_bytes(const Solver *solver, const Geometry *geometry) {
    const int64_t taps =
        solver->backend == OLACONV_BACKEND_CPU
            ? real_taps_bytes(geometry)
            : saturating_product(channel_pair_count(geometry) * tap_count(geometry),
                                 element_bytes(geometry->tap_dtype));
    return scopes_bytes(geometry) + round_up(taps, BUFFER_ALIGNMENT) +
           (is_guarded(solver) ? guard_bytes(geometry) : 0);
}

static void offer_with_repair(const Request *request, Node *child, const void *context) {
    (void)context;
    const Candidate *inner = &child->candidate;
    Candidate candidate = named_after(child);
    candidate.repairs_itself = inner->repairs_itself;
    candidate.filter_bytes = repair_bytes(child->solver, request->geometry);
    candidate.seconds = is_guarded(child->solver) ? GUARD_SHARE * inner->seconds
                        : inner->repairs_itself   ? OWN_REPAIR_SHARE * inner->seconds
                                                  : repair_seconds(child->solver, request->facts,
                                                                   request->geometry, inner);
    _Static_assert(sizeof *request->facts <= sizeof candidate.parameters, "the guard needs them");
    memcpy(candidate.parameters, request->facts, sizeof *request->facts);
    add_child(&candidate, child, 1);
    request->offer(request, &candidate);
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    const bool is_fft = spreads(wrapped_solver(request));
    const bool is_needed = geometry->skips_zero_taps || geometry->skips_padding ||
                           (request->contains_non_finite && is_fft);
    if (!is_needed || geometry->quantisation.is_present)
        return propose_unwrapped(request);
    /* A zero tap gives only NaN, which every epilogue keeps; an FFT can give anything. Its form
     * with a finishing pass is repaired before that pass. */
    if (is_fft && hides_infinity(geometry))
        return "its activation or pooling could hide an infinity that it has spread";
    return propose_wrapped(request, geometry, request->workspace_limit, offer_with_repair, NULL);
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const Solver *solver = job->candidate->children.node[0]->solver;
    const RepairScope least = spreads(solver) ? REPAIR_NON_FINITE : REPAIR_NONE;
    TRY(prepare_child(job, 0));
#ifdef OLACONV_WITH_CUDA
    if (solver->backend == OLACONV_BACKEND_CUDA)
        return prepare_repair_on_gpu(job, least);
#endif
    TRY(prepare_repair_on_cpu(job, least));
    if (is_guarded(solver))
        prepare_guard(job);
    return OLACONV_OK;
}

static olaconv_status run(const Job *job) {
    const Node *child = job->candidate->children.node[0];
    if (is_guarded(child->solver)) {
        DeviceFacts facts;
        memcpy(&facts, job->candidate->parameters, sizeof facts);
        return run_guarded(job, &facts);
    }
    Job own = *job;
    own.repair = job->filter;
    TRY(run_child(&own, 0, job->input, job->output));
    if (child->candidate.repairs_itself)
        return OLACONV_OK;

    const Segments segments = segments_of(child->solver, job->geometry, &child->candidate);
#ifdef OLACONV_WITH_CUDA
    if (child->solver->backend == OLACONV_BACKEND_CUDA)
        return repair_on_gpu(&own, &segments);
#endif
    return repair_on_cpu(&own, &segments);
}

const Solver repair_solver = {
    .name = "repair",
    .summary = "computes again the results that NaN or infinity has spoilt, round any solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_filter,
    .run = run,
};
