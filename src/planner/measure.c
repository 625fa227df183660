#include "src/planner/measure.h"

#include "runtime/clock.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/planner/tree.h"
#include "src/problem/problem.h"
#include "src/problem/tensor.h"

/* The cost model is taken to be right within this factor. */
static const double MODEL_ERROR = 4;

/* A batch of executions is long beside the wait at its end. */
static const double BATCH_SECONDS = 4e-4;
enum { BATCHES = 3, LONGEST_BATCH = 100 };

/* In every type, this byte makes an ordinary number. Zeros or denormals could run at
 * another speed. */
enum { SCRATCH_BYTE = 0x3c };

/* Each solver's best goes in, then each one's second best, and so on. */
int shortlist(const Ranking *ranking, int indices[MAX_TIMED]) {
    int count = 0;
    for (int place = 0; place < MAX_TIMED / 3; place++) {
        const double limit = MODEL_ERROR / (place == 0 ? 1 : 2) * ranking->entries[0].cost;
        for (int solver = ranking->solvers.first; solver < ranking->solvers.end; solver++) {
            int passed = 0;
            for (int index = 0; index < ranking->count && count < MAX_TIMED; index++) {
                const Ranked *entry = &ranking->entries[index];
                if (entry->solver == solver_at(solver) && passed++ == place && entry->cost <= limit)
                    indices[count++] = index;
            }
        }
    }
    return count;
}

enum { INPUT, OUTPUT, VALUES, BIAS, SCALES, OPERANDS };

/* What all the candidates run on. */
typedef struct Scratch {
    Reduction reduction;
    int ordinal;
    bool prepares_each_time;
    struct CUstream_st *stream;
    Workers *workers;
    char *memory[OPERANDS], *data[OPERANDS];
} Scratch;

static olaconv_status fill_scratch(Scratch *scratch, const olaconv_problem *problem) {
    const olaconv_tensor tensors[] = {problem->input, problem->output, values_tensor(problem),
                                      widened_bias_tensor(problem), scales_tensor(problem)};
    if (scratch->ordinal != NO_DEVICE)
        TRY(gpu_stream_create(&scratch->stream));
    for (int operand = 0; operand < OPERANDS; operand++) {
        const Span span = tensor_span(&tensors[operand]);
        if (span.bytes == 0)
            continue;
        char **memory = &scratch->memory[operand];
        TRY(device_allocate(scratch->ordinal, (void **)memory, span.bytes,
                            "the scratch of OLACONV_EFFORT_MEASURE"));
        scratch->data[operand] = *memory - span.start;
        if (scratch->ordinal != NO_DEVICE)
            TRY(gpu_fill(*memory, SCRATCH_BYTE, span.bytes, scratch->stream));
        for (int64_t done = 0, piece = 1 << 20;
             scratch->ordinal == NO_DEVICE && done < span.bytes &&
             workers_poll(scratch->workers, 0);
             done += piece)
            memset(*memory + done, SCRATCH_BYTE, (size_t)smaller(piece, span.bytes - done));
    }
    return OLACONV_OK;
}

static void release_scratch(const Scratch *scratch) {
    for (int operand = 0; operand < OPERANDS; operand++)
        device_release(scratch->ordinal, scratch->memory[operand]);
    gpu_stream_destroy(scratch->stream);
}

/* One candidate, set up to run. */
typedef struct Trial {
    Node *plan, *filter;
    void *prepared, *workspace;
} Trial;

static olaconv_status prepare(const Scratch *scratch, const Trial *trial) {
    return prepare_node(trial->filter, &(FilterJob){.view = &scratch->reduction.filter,
                                                    .values = scratch->data[VALUES],
                                                    .scales = (const float *)scratch->data[SCALES],
                                                    .prepared = trial->prepared,
                                                    .stream = scratch->stream,
                                                    .workers = scratch->workers});
}

/* Gives the time of one execution. */
static olaconv_status time_batch(const Scratch *scratch, const Trial *trial, int executions,
                                 double *seconds) {
    const bool is_gradient = scratch->reduction.geometry.is_filter_gradient;
    const Job job = {.filter = trial->prepared,
                     .bias = scratch->data[BIAS],
                     .scales = (const float *)scratch->data[SCALES],
                     .input = scratch->data[INPUT],
                     .output = scratch->data[is_gradient ? VALUES : OUTPUT],
                     .output_gradient = is_gradient ? scratch->data[OUTPUT] : NULL,
                     .view = is_gradient ? &scratch->reduction.filter : NULL,
                     .workspace = trial->workspace,
                     .stream = scratch->stream,
                     .workers = scratch->workers};
    if (!workers_poll(scratch->workers, 0))
        return OLACONV_ERROR_CANCELLED;
    const int64_t start = clock_nanoseconds();
    for (int execution = 0; execution < executions; execution++) {
        if (scratch->prepares_each_time)
            TRY(prepare(scratch, trial));
        TRY(run_node(trial->plan, &job));
    }
    if (scratch->stream)
        TRY(gpu_wait(scratch->stream));
    *seconds = 1e-9 * (double)(clock_nanoseconds() - start) / executions;
    return OLACONV_OK;
}

/* The first execution only loads code. A candidate that is far behind the `best` so far gets one
 * batch. */
static olaconv_status time_trial(const Scratch *scratch, Trial *trial, double best,
                                 double *seconds) {
    const Candidate *candidate = &trial->plan->candidate;
    TRY(tree_create_for_filter(&trial->filter, trial->plan));
    TRY(device_allocate(scratch->ordinal, &trial->prepared, candidate->filter_bytes,
                        "a prepared filter"));
    TRY(device_allocate(scratch->ordinal, &trial->workspace, candidate->workspace_bytes,
                        "the workspace"));
    TRY(prepare(scratch, trial));
    double time;
    TRY(time_batch(scratch, trial, 1, &time));
    const double expected = fmin(fmin(time, best), candidate->seconds);
    const int executions = (int)fmin(ceil(BATCH_SECONDS / expected), LONGEST_BATCH);
    for (int batch = 0; batch < BATCHES && (batch == 0 || *seconds < 1.5 * best); batch++) {
        TRY(time_batch(scratch, trial, executions, &time));
        *seconds = fmin(*seconds, time);
    }
    return OLACONV_OK;
}

static olaconv_status time_entry(const Scratch *scratch, const Ranking *ranking, Timing *timing,
                                 double best) {
    Trial trial = {0};
    TRY(tree_create(&trial.plan, ranking, timing->index, &scratch->reduction.geometry));
    const olaconv_status status = time_trial(scratch, &trial, best, &timing->seconds);
    device_release(scratch->ordinal, trial.workspace);
    device_release(scratch->ordinal, trial.prepared);
    tree_destroy(trial.filter);
    tree_destroy(trial.plan);
    return status;
}

/* A candidate that cannot be set up, as without cuFFT, is passed over. */
static olaconv_status time_shortlist(const Scratch *scratch, const Ranking *ranking,
                                     Timing *fastest) {
    int indices[MAX_TIMED];
    const int count = shortlist(ranking, indices);
    for (int place = 0; place < count; place++) {
        Timing timing = {indices[place], INFINITY};
        const olaconv_status status = time_entry(scratch, ranking, &timing, fastest->seconds);
        if (status == OLACONV_ERROR_UNAVAILABLE || status == OLACONV_ERROR_UNSUPPORTED ||
            status == OLACONV_ERROR_OUT_OF_MEMORY)
            continue;
        TRY(status);
        if (timing.seconds < fastest->seconds)
            *fastest = timing;
    }
    return OLACONV_OK;
}

olaconv_status find_fastest(Timing *fastest, const Ranking *ranking, const olaconv_problem *problem,
                            const Reduction *reduction, const olaconv_options *options,
                            int ordinal) {
    Workers workers = workers_begin(work_settings(options));
    (void)workers_narrow_range(&workers, 0, 0); /* progress is that of the caller's executions */
    Scratch scratch = {.reduction = *reduction,
                       .ordinal = ordinal,
                       .prepares_each_time = options->filter_use == OLACONV_FILTER_USE_ONCE,
                       .workers = &workers};
    *fastest = (Timing){0, INFINITY};
    olaconv_status status = fill_scratch(&scratch, problem);
    if (status == OLACONV_OK)
        status = time_shortlist(&scratch, ranking, fastest);
    release_scratch(&scratch);
    return workers_end(&workers, status == OLACONV_ERROR_OUT_OF_MEMORY ? OLACONV_OK : status);
}
