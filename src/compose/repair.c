/* Lets every direct solver skip zero taps or padding. They multiply all terms, so a NaN or an
 * infinity can reach an output through one that should be left out. After the wrapped solver, a
 * pass *repairs* each result that is not finite, by computing it again by the definition.
 *
 * No sum or product turns a value that is not finite into one that is. So a finite result has met
 * none, and is right. An FFT needs no repair, since its guard skips those terms. */
#include "direct/cpu/taps.h"
#include "internal/gpu_cost.h"
#include "runtime/error.h"
#include "src/compose/segments.h"
#include "src/compose/wrapper.h"

/* One thread repairs a segment, so longer ones would leave too few at work. */
enum { MAX_SEGMENT_RESULTS = 128 };

/* These can turn -infinity into a finite number. */
static bool hides_infinity(const Geometry *geometry) {
    return geometry->epilogue.rectifies || geometry->epilogue.pooling;
}

/* Consecutive results along one axis, all of which a sample spoils if it spoils one. */
typedef struct Stretch {
    int axis;
    int64_t length;
} Stretch;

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

static Segments segments_of(const Solver *solver, const Geometry *geometry) {
    const Stretch stretch = footprint_stretch(geometry);
    const int gap_bits = stretch.axis == X ? gap_bits_along_x(solver, stretch.length) : 0;
    return (Segments){stretch.axis, gap_bits,
                      (int)smaller((stretch.length >> gap_bits) + 1, MAX_SEGMENT_RESULTS),
                      pool_along(geometry, stretch.axis).results};
}

/* On clean data. */
static double repair_seconds(const Solver *solver, const DeviceFacts *facts,
                             const Geometry *geometry) {
    static const double SLOTS_PER_SEGMENT = 150;
    const Segments segments = segments_of(solver, geometry);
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
    return scopes_bytes(geometry) + round_up(taps, BUFFER_ALIGNMENT);
}

static void offer_with_repair(const Request *request, Node *child, const void *context) {
    (void)context;
    Candidate candidate = named_after(child);
    candidate.filter_bytes = repair_bytes(child->solver, request->geometry);
    candidate.seconds = repair_seconds(child->solver, request->facts, request->geometry);
    add_child(&candidate, child, 1);
    request->offer(request, &candidate);
}

/* A GPU solver that can skip zero taps at all does so in a plain problem too. */
static bool needs_repair(const Solver *solver, const Geometry *geometry) {
    const bool skips_zero_taps =
        solver->backend == OLACONV_BACKEND_CUDA && (solver->features & FEATURE_SKIPPED_TERMS);
    return (geometry->skips_padding || (geometry->skips_zero_taps && !skips_zero_taps)) &&
           solver->algorithm == OLACONV_ALGORITHM_DIRECT && !geometry->quantisation.is_present;
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    if (!needs_repair(wrapped_solver(request), geometry))
        return propose_unwrapped(request);
    return propose_wrapped(request, geometry, request->workspace_limit, offer_with_repair, NULL);
}

static olaconv_status prepare_filter(const FilterJob *job) {
    TRY(prepare_child(job, 0));
#ifdef OLACONV_WITH_CUDA
    if (job->candidate->children.node[0]->solver->backend == OLACONV_BACKEND_CUDA)
        return prepare_repair_on_gpu(job);
#endif
    return prepare_repair_on_cpu(job, REPAIR_NONE);
}

static olaconv_status run(const Job *job) {
    const Node *child = job->candidate->children.node[0];
    TRY(run_child(job, 0, job->input, job->output));
    Job own = *job;
    own.repair = job->filter;
    const Segments segments = segments_of(child->solver, job->geometry);
#ifdef OLACONV_WITH_CUDA
    if (child->solver->backend == OLACONV_BACKEND_CUDA)
        return repair_on_gpu(&own, &segments);
#endif
    return repair_on_cpu(&own, &segments);
}

const Solver repair_solver = {
    .name = "repair",
    .summary = "leaves zero taps or padding out of the sums, round any direct solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_filter,
    .run = run,
};
