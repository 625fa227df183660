#include "bench/fit/samples.h"

#include "bench/common/report.h"
#include "runtime/device.h"
#include "src/planner/price.h"
#include "src/planner/ranking.h"
#include "src/problem/problem.h"
#include "src/problem/reduce.h"

#include <math.h>

/* A candidate whose estimate is over the pick's by this factor says little about any choice. */
static const double HOPELESS = 6;

typedef struct Planning {
    Device device;
    Geometry geometry;
    Ranking ranking;
} Planning;

static olaconv_status plan_thoroughly(Planning *planning, const olaconv_problem *given,
                                      olaconv_options options) {
    olaconv_problem problem;
    TRY(read_problem(&problem, given));
    TRY(device_select(&planning->device, OLACONV_MEMORY_DEVICE, &options));
    planning->geometry = reduce_problem(&problem).geometry;
    options.effort = OLACONV_EFFORT_MEASURE; /* which lists every variant */
    return rank_candidates(&planning->ranking, &planning->geometry, &planning->device.facts,
                           &options);
}

/* Of a solver's candidates, best first, it takes numbers 0, 1, 3, 7 and so on. The best decide the
 * pick, and the others show what the model has wrong. */
static bool is_sampled(const Ranking *ranking, const Ranked *entry, int variants) {
    int rank = 0;
    for (const Ranked *better = ranking->entries; better < entry; better++)
        rank += better->solver == entry->solver;
    return entry->cost <= HOPELESS * ranking->entries[0].cost && (rank & (rank + 1)) == 0 &&
           log2(rank + 1) < variants;
}

SampleSet sample_candidates(const olaconv_problem *problem, const olaconv_options *options,
                            int variants) {
    SampleSet set = {.planning = resize(NULL, 1, sizeof(Planning))};
    if (plan_thoroughly(set.planning, problem, *options) != OLACONV_OK)
        die(EXIT_FAILURE, "%s", olaconv_last_error());
    const Ranking *ranking = &set.planning->ranking;
    set.samples = resize(NULL, ranking->count, sizeof(Sample));
    for (int index = 0; index < ranking->count; index++) {
        const Ranked *entry = &ranking->entries[index];
        if (is_sampled(ranking, entry, variants))
            set.samples[set.count++] = (Sample){entry->name, entry->solver->name, NAN, entry};
    }
    return set;
}

void keep_measured(SampleSet *set) {
    int kept = 0;
    for (int index = 0; index < set->count; index++)
        if (!isnan(set->samples[index].seconds))
            set->samples[kept++] = set->samples[index];
    set->count = kept;
}

static Request request_with(const SampleSet *set, const Constants *constants) {
    return (Request){.geometry = &set->planning->geometry,
                     .facts = &set->planning->device.facts,
                     .constants = &constants->named,
                     .planner = &set->planning->ranking.planner};
}

static Candidate candidate_of(const SampleSet *set, const Sample *sample, const Request *request) {
    const Ranked *entry = sample->entry;
    return repriced(&(Node){entry->outermost, set->planning->geometry, entry->candidate, NULL},
                    request);
}

double sample_estimate(const SampleSet *set, const Sample *sample, const Constants *constants) {
    const Request request = request_with(set, constants);
    const Candidate candidate = candidate_of(set, sample, &request);
    return candidate_seconds(&request, &candidate, request.planner->is_used_once);
}

const Sample *sample_picked(const SampleSet *set, const Constants *constants) {
    const Request request = request_with(set, constants);
    const Sample *picked = set->samples;
    double least = INFINITY;
    for (const Sample *sample = set->samples; sample < set->samples + set->count; sample++) {
        const Candidate candidate = candidate_of(set, sample, &request);
        const double cost = cost_of(&request, &candidate, sample->entry->solver->algorithm);
        if (cost < least) {
            least = cost;
            picked = sample;
        }
    }
    return picked;
}

void sample_set_destroy(SampleSet *set) {
    ranking_free(&set->planning->ranking);
    free(set->planning);
    free(set->samples);
}
