/* Each runner is a plan of its own, forced onto one candidate, and runs as a caller would
 * run it. */
#include "src/race.h"

#include "runtime/clock.h"
#include "runtime/gpu.h"
#include "src/problem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The cost model is taken to be right within this factor. */
static const double DOUBT = 4;

/* A lap is long beside the wait at its end. The first, of one execution, only loads code. */
static const double LAP_SECONDS = 4e-4;
enum { LAPS = 3, LONGEST_LAP = 100 };

/* In every type, this byte makes an ordinary number. Zeros or denormals could run at
 * another speed. */
enum { SCRATCH_BYTE = 0x3c };

/* Each solver's best goes in, then each one's second best, and so on. */
int race_entrants(const Ranking *ranking, int entrants[MAX_RUNNERS]) {
    int count = 0;
    for (int round = 0; round < MAX_RUNNERS / 3; round++) {
        for (int solver = 0; solver < olaconv_solver_count(); solver++) {
            int passed = 0;
            for (int index = 0; index < ranking->count && count < MAX_RUNNERS; index++) {
                const Ranked *entry = &ranking->entries[index];
                if (entry->solver == solver_at(solver) && passed++ == round &&
                    entry->cost <= (round == 0 ? DOUBT : DOUBT / 2) * ranking->entries[0].cost)
                    entrants[count++] = index;
            }
        }
    }
    return count;
}

enum { INPUT, OUTPUT, VALUES, BIAS, SCALES, OPERANDS };

typedef struct Track {
    olaconv_problem problem;
    olaconv_options options;
    int ordinal;
    struct CUstream_st *stream;
    char *memory[OPERANDS], *data[OPERANDS];
    olaconv_weights weights;
    Workers *workers;
} Track;

/* The runners' progress is not the caller's. */
static int poll_for_runner(void *workers, double fraction) {
    (void)fraction;
    return !workers_poll(workers, 0);
}

static olaconv_status lay_track(Track *track) {
    const olaconv_problem *problem = &track->problem;
    const olaconv_tensor tensors[] = {problem->input, problem->output, problem->filter,
                                      bias_tensor(problem), scales_tensor(problem)};
    if (track->ordinal != NO_DEVICE)
        TRY(gpu_stream_create(&track->stream));
    for (int operand = 0; operand < OPERANDS; operand++) {
        const Span span = tensor_span(&tensors[operand]);
        if (span.bytes == 0)
            continue;
        char **memory = &track->memory[operand];
        TRY(device_allocate(track->ordinal, (void **)memory, span.bytes,
                            "the scratch of OLACONV_EFFORT_MEASURE"));
        track->data[operand] = *memory - span.start;
        if (track->ordinal == NO_DEVICE)
            memset(*memory, SCRATCH_BYTE, (size_t)span.bytes);
        else
            TRY(gpu_fill(*memory, SCRATCH_BYTE, span.bytes, track->stream));
    }
    track->weights = (olaconv_weights){sizeof track->weights, track->data[VALUES],
                                       track->data[BIAS], (const float *)track->data[SCALES]};
    return OLACONV_OK;
}

static void clear_track(const Track *track) {
    for (int operand = 0; operand < OPERANDS; operand++)
        device_release(track->ordinal, track->memory[operand]);
    gpu_stream_destroy(track->stream);
}

typedef struct Runner {
    olaconv_plan *plan;
    olaconv_filter *filter;
    void *workspace;
} Runner;

/* The time of one execution. */
static olaconv_status run_lap(const Track *track, const Runner *runner, int length,
                              double *seconds) {
    if (!workers_poll(track->workers, 0))
        return OLACONV_ERROR_CANCELLED;
    const int64_t start = clock_nanoseconds();
    for (int execution = 0; execution < length; execution++) {
        if (track->options.filter_use == OLACONV_FILTER_USE_ONCE)
            TRY(olaconv_filter_update(runner->filter, &track->weights, track->stream));
        TRY(olaconv_execute(runner->plan, runner->filter, track->data[INPUT], track->data[OUTPUT],
                            runner->workspace, olaconv_plan_workspace_size(runner->plan),
                            track->stream));
    }
    if (track->stream)
        TRY(gpu_wait(track->stream));
    *seconds = 1e-9 * (double)(clock_nanoseconds() - start) / length;
    return OLACONV_OK;
}

/* A runner that is far behind the `best` so far gives up after a lap. */
static olaconv_status run_laps(const Track *track, Runner *runner, double best, double *seconds) {
    TRY(olaconv_plan_create(&runner->plan, &track->problem, &track->options));
    TRY(olaconv_filter_create(&runner->filter, runner->plan, &track->weights, track->stream));
    TRY(device_allocate(track->ordinal, &runner->workspace,
                        (int64_t)olaconv_plan_workspace_size(runner->plan), "the workspace"));
    double lap;
    TRY(run_lap(track, runner, 1, &lap));
    const double expected = fmin(fmin(lap, best), plan_choice(runner->plan)->candidate.seconds);
    const int length = (int)fmin(ceil(LAP_SECONDS / expected), LONGEST_LAP);
    *seconds = INFINITY;
    for (int number = 0; number < LAPS && (number == 0 || *seconds < 1.5 * best); number++) {
        TRY(run_lap(track, runner, length, &lap));
        *seconds = fmin(*seconds, lap);
    }
    return OLACONV_OK;
}

static olaconv_status time_runner(const Track *track, double best, double *seconds) {
    Runner runner = {0};
    const olaconv_status status = run_laps(track, &runner, best, seconds);
    device_release(track->ordinal, runner.workspace);
    olaconv_filter_destroy(runner.filter);
    olaconv_plan_destroy(runner.plan);
    return status;
}

/* A candidate that cannot be set up, as without cuFFT, does not run. */
static olaconv_status run_race(Track *track, const Ranking *ranking, int *winner, double *seconds) {
    int entrants[MAX_RUNNERS];
    const int count = race_entrants(ranking, entrants);
    for (const int *index = entrants; index < entrants + count; index++) {
        track->options.solver = ranking->entries[*index].name;
        double time;
        const olaconv_status status = time_runner(track, *seconds, &time);
        if (status == OLACONV_ERROR_UNAVAILABLE || status == OLACONV_ERROR_UNSUPPORTED ||
            status == OLACONV_ERROR_OUT_OF_MEMORY)
            continue;
        TRY(status);
        if (time < *seconds) {
            *winner = *index;
            *seconds = time;
        }
    }
    return OLACONV_OK;
}

olaconv_status race(const olaconv_plan *plan, const olaconv_options *options, int *winner,
                    double *seconds) {
    const int64_t limit = plan->ranking.workspace_limit;
    Workers workers = workers_begin(work_settings(options));
    (void)workers_narrow_range(&workers, 0, 0);
    Track track = {.problem = *plan_solved_problem(plan),
                   .workers = &workers,
                   .options = *options,
                   .ordinal = plan->device.ordinal};
    if (track.ordinal != NO_DEVICE)
        track.problem.memory = OLACONV_MEMORY_DEVICE;
    track.options.effort = OLACONV_EFFORT_ESTIMATE;
    track.options.wisdom = NULL;
    track.options.progress = options->progress ? poll_for_runner : NULL;
    track.options.progress_context = &workers;
    track.options.device_memory_limit = 0;
    track.options.workspace_limit = limit ? limit : OLACONV_WORKSPACE_NONE;
    *winner = 0;
    *seconds = INFINITY;
    olaconv_status status = lay_track(&track);
    if (status == OLACONV_OK)
        status = run_race(&track, &plan->ranking, winner, seconds);
    clear_track(&track);
    return workers_end(&workers, status == OLACONV_ERROR_OUT_OF_MEMORY ? OLACONV_OK : status);
}
