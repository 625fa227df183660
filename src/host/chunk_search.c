#include "src/host/chunk_search.h"

#include "runtime/error.h"
#include "src/problem/problem.h"
#include "src/problem/reduce.h"

#include <inttypes.h>
#include <math.h>

/* PCIe 5 with both directions busy, and one thread's memcpy. */
static const double LINK_BYTES_PER_SECOND = 45e9, THREAD_BYTES_PER_SECOND = 6e9;

static int64_t dense_bytes(const olaconv_tensor *tensor) {
    return smaller(tensor_count(tensor) * element_bytes(tensor->dtype), tensor_span(tensor).bytes);
}

double round_trip_seconds(const olaconv_problem *problem, int threads) {
    static const double SET_UP_SECONDS = 1e-3;
    return SET_UP_SECONDS + (double)(dense_bytes(&problem->input) + dense_bytes(&problem->output)) /
                                fmin(threads * THREAD_BYTES_PER_SECOND, 2 * LINK_BYTES_PER_SECOND);
}

/* Large chunks lose time because the first upload and the last download overlap nothing, and small
 * ones because each copy has a fixed cost. The total is least when the size is the geometric mean
 * of the problem's bytes and the bytes that the link moves in that fixed time. Beyond the largest
 * size little is gained, and the staging buffers take long to pin. */
static int64_t first_size(const olaconv_problem *problem) {
    static const double OVERHEAD_BYTES = 256 << 10, SMALLEST = 1 << 20, LARGEST = 8 << 20;
    const int64_t whole = larger(dense_bytes(&problem->input), dense_bytes(&problem->output));
    return (int64_t)fmin(fmax(sqrt((double)whole * OVERHEAD_BYTES), SMALLEST), LARGEST);
}

typedef struct Estimate {
    double seconds;
    bool waits_for_solver;
} Estimate;

static Estimate estimate_of(const Chunking *chunking, const Ranking *ranking) {
    const double up = (double)slot_bytes(&chunking->chunk.input) / LINK_BYTES_PER_SECOND,
                 down = (double)slot_bytes(&chunking->chunk.output) / LINK_BYTES_PER_SECOND,
                 solver = ranking->entries[0].candidate.seconds,
                 link = fmax(up * fresh_share(chunking, chunking->sliding), down);
    return (Estimate){up + solver + down + (double)(chunking->count - 1) * fmax(link, solver),
                      solver > link};
}

double pipeline_seconds(const Chunking *chunking, const Ranking *ranking) {
    return estimate_of(chunking, ranking).seconds;
}

/* What a filter holds beside its prepared form. */
static int64_t weights_bytes(const olaconv_problem *problem) {
    const olaconv_tensor bias = callers_bias_tensor(problem), scales = scales_tensor(problem);
    const olaconv_tensor values = values_tensor(problem);
    const olaconv_tensor widened = widened_bias_tensor(problem);
    return dense_bytes(&values) + dense_bytes(&bias) + dense_bytes(&widened) +
           2 * dense_bytes(&scales);
}

/* The solver has what the slots and the weights leave of the limit. */
static olaconv_status rank_for(Ranking *ranking, const Chunking *chunking, const DeviceFacts *facts,
                               olaconv_options options) {
    const int64_t limit = options.device_memory_limit;
    const int64_t taken = chunking_bytes(chunking) + weights_bytes(&chunking->chunk);
    if (limit && taken >= limit)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "options.device_memory_limit is %" PRId64
                    ", but the weights and the smallest chunks take %" PRId64 " bytes",
                    limit, taken);
    options.device_memory_limit -= limit ? taken : 0;
    const Reduction reduction = reduce_problem(&chunking->chunk);
    return rank_candidates(ranking, &reduction.geometry, facts, &options);
}

/* The slots get half of the memory limit. If the chunks would then be hardly larger than their
 * halos, the slots take nearly all of it, and leave the solver little workspace. */
static int64_t room_for_slots(const olaconv_problem *problem, const DeviceFacts *facts,
                              int64_t limit) {
    if (!limit)
        return facts->memory_bytes / 4;
    const Chunking smallest = cut_problem(problem, 1, 0);
    const int64_t left = limit - weights_bytes(problem);
    return chunking_bytes(&smallest) <= left / 4 ? left / 2 : left - left / 8;
}

/* A kernel cannot be stopped, so a cancelled call waits for the chunks in flight. */
static bool is_too_long_to_cancel(const Ranking *ranking, const olaconv_options *options) {
    static const double LONGEST_CHUNK_SECONDS = 0.02;
    return options->progress && ranking->entries[0].candidate.seconds > LONGEST_CHUNK_SECONDS;
}

/* Halves the chunks for as long as they are too long and the whole takes at most a quarter longer.
 */
static void shorten_chunks(Chunking *chunking, Ranking *ranking, const olaconv_problem *problem,
                           const DeviceFacts *facts, const olaconv_options *options) {
    const int64_t room = room_for_slots(problem, facts, options->device_memory_limit);
    const double longest = 1.25 * pipeline_seconds(chunking, ranking);
    for (int64_t bytes = slot_bytes(&chunking->chunk.output) / 2;
         bytes > 0 && is_too_long_to_cancel(ranking, options); bytes /= 2) {
        const Chunking next = cut_problem(problem, bytes, room);
        Ranking rival = {0};
        const bool is_taken = rank_for(&rival, &next, facts, *options) == OLACONV_OK &&
                              pipeline_seconds(&next, &rival) <= longest;
        ranking_free(is_taken ? ranking : &rival);
        if (!is_taken)
            return;
        *ranking = rival;
        *chunking = next;
    }
}

/* A solver is wasteful on a chunk that is small beside its halo, so chunks grow for as long as the
 * link waits for the solver and growing helps, or the permitted solvers decline. */
olaconv_status choose_chunks(Chunking *chunking, Ranking *ranking, const olaconv_problem *problem,
                             const DeviceFacts *facts, const olaconv_options *options) {
    const int64_t room = room_for_slots(problem, facts, options->device_memory_limit);
    Estimate best = {INFINITY, true};
    olaconv_status status = OLACONV_OK;
    *ranking = (Ranking){0};
    if (problem->skip_padding) /* a chunk holds its padding as samples */
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.skip_padding is 1, which a GPU takes only with device memory");
    for (int64_t bytes = first_size(problem), tried = 0; best.waits_for_solver; bytes *= 2) {
        const Chunking next = cut_problem(problem, bytes, room);
        if (next.count != tried) {
            Ranking rival = {0};
            status = rank_for(&rival, &next, facts, *options);
            const Estimate estimate = status == OLACONV_OK ? estimate_of(&next, &rival) : best;
            const bool is_better = estimate.seconds < best.seconds;
            ranking_free(is_better ? ranking : &rival);
            if (is_better) {
                *ranking = rival;
                *chunking = next;
                best = estimate;
            } else if (estimate.seconds > 1.2 * best.seconds) {
                break;
            }
        }
        tried = next.count;
        if (next.count == 1 || bytes > room)
            break;
    }
    if (ranking->count == 0)
        return status;
    shorten_chunks(chunking, ranking, problem, facts, options);
    return OLACONV_OK;
}
