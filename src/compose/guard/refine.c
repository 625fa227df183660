/* Plans the patches, gives each thread its memory, and shares the patches out. */
#include "src/compose/guard/refine.h"

#include "internal/repair.h"
#include "runtime/error.h"
#include "runtime/pages.h"
#include "runtime/threads/workers.h"
#include "src/compose/guard/ladder.h"
#include "src/compose/guard/planning.h"
#include "src/compose/guard/tilt.h"

#include <stdlib.h>

static const double CYCLES_PER_COPY = 2;

/* With three times the filter's extent, little of a transform goes to the halo. Patches are no
 * larger, so that a fault in one place does not cost a large area. */
enum { WIDEST_REACH = 3 };

typedef struct ThreadState {
    Scratch scratch;
    bool has_failed;
} ThreadState;

typedef struct Refinement {
    const Marks *marks;
    Node node;
    double step_cycles; /* of one convolution of a patch */
    ThreadState *threads;
} Refinement;

static int64_t buffer_bytes(const Geometry *shape) {
    return 2 * (input_count(shape) + output_count(shape)) * element_bytes(shape->sum_dtype) +
           output_count(shape);
}

static int64_t thread_bytes(const Node *node) {
    return buffer_bytes(&node->geometry) +
           (can_tilt(&node->geometry) ? 2 : 1) * double_fft_bytes(node);
}

/* The widest patch within the budget, or else the narrowest. Its solver is NULL if there is none.
 */
static Node plan_patches(const Geometry *geometry, const DeviceFacts *facts) {
    Node node = {0};
    for (int reach = WIDEST_REACH; reach > 0; reach--) {
        const Geometry shape = patch_geometry(geometry, reach);
        if (shape.input_batch_stride > AMPLE_CHUNK_BYTES / element_bytes(shape.sum_dtype))
            continue;
        node = plan_double_fft(&shape, facts);
        if (node.solver && thread_bytes(&node) <= memory_budget(geometry))
            break;
    }
    return node;
}

static bool has_memory(ThreadState *state, const Node *node) {
    Scratch *scratch = &state->scratch;
    if (scratch->samples || state->has_failed)
        return !state->has_failed;
    const Geometry *shape = &node->geometry;
    const int64_t parts = part_count(shape->sum_dtype);
    scratch->samples = allocate_host_memory(buffer_bytes(shape), BUFFER_ALIGNMENT);
    state->has_failed = !scratch->samples || double_fft_create(&scratch->fft, node) != OLACONV_OK;
    if (state->has_failed)
        return false;
    scratch->sums = scratch->samples + input_count(shape) * parts;
    scratch->spare_samples = scratch->sums + output_count(shape) * parts;
    scratch->spare_sums = scratch->spare_samples + input_count(shape) * parts;
    scratch->is_excluded = (Flag *)(scratch->spare_sums + output_count(shape) * parts);
    return true;
}

static void refine_patch(const void *context, int64_t index, int thread) {
    const Refinement *refinement = context;
    const Patch patch = patch_at(refinement->marks, &refinement->node.geometry, index);
    const RepairScope *scopes = refinement->marks->job->repair;
    ThreadState *state = &refinement->threads[thread];
    if (scopes[patch.channel] != REPAIR_ALL &&
        repays(patch_cycles(&patch), refinement->step_cycles) &&
        has_memory(state, &refinement->node))
        climb_ladder(&patch, &state->scratch, refinement->step_cycles);
}

static olaconv_status refine_on_threads(Refinement *refinement, double cycles) {
    const Job *job = refinement->marks->job;
    const int64_t patches = patch_count(job->geometry, &refinement->node.geometry);
    const int64_t most = larger(memory_budget(job->geometry) / thread_bytes(&refinement->node), 1);
    const int threads =
        threads_repaid_by(cycles, (int)smaller(smaller(patches, MAX_THREADS), most));
    refinement->threads = calloc((size_t)threads, sizeof(ThreadState));
    bool has_failed = !refinement->threads;
    if (!has_failed)
        workers_run(job->workers, threads, patches, refine_patch, refinement);
    for (int thread = 0; refinement->threads && thread < threads; thread++) {
        ThreadState *state = &refinement->threads[thread];
        has_failed |= state->has_failed;
        double_fft_destroy(&state->scratch.fft);
        free(state->scratch.samples);
    }
    free(refinement->threads);
    return has_failed
               ? FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for the accuracy guard")
               : OLACONV_OK;
}

olaconv_status refine_patches(const Marks *marks, double cycles) {
    const DeviceFacts *facts = marks->facts;
    if (cycles < PLANNING_CYCLES)
        return OLACONV_OK;
    Refinement refinement = {marks, plan_patches(marks->job->geometry, facts), 0, NULL};
    Node *node = &refinement.node;
    if (!node->solver)
        return OLACONV_OK;
    const Geometry *shape = &node->geometry;
    refinement.step_cycles = node->candidate.seconds * facts->cycles_per_second +
                             CYCLES_PER_COPY * (double)(input_count(shape) + output_count(shape));
    if (cycles < refinement.step_cycles + node->candidate.setup_seconds * facts->cycles_per_second)
        return OLACONV_OK;
    TRY(node->solver->create(shape, &node->candidate, &node->state));
    const olaconv_status status = refine_on_threads(&refinement, cycles);
    node->solver->destroy(node->state);
    return status;
}
