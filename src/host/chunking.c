#include "src/host/chunking.h"

#include "internal/solver.h"
#include "src/host/staging.h"
#include "src/problem/types.h"

#include <string.h>

enum { CHANNELS = 1, FIRST_SPATIAL = 2 };

/* A broadcast dimension keeps its stride of 0, unless a window may add a fill value along it. */
static void pack_like(olaconv_tensor *packed, const olaconv_tensor *callers, const Cut *cut) {
    olaconv_tensor stored = *packed;
    for (int d = 0; d < callers->rank; d++)
        if (callers->stride[d] == 0 && !cut[d].has_window)
            stored.shape[d] = 1;
    tensor_pack_like(&stored, callers);
    for (int d = 0; d < callers->rank; d++)
        packed->stride[d] = stored.shape[d] == packed->shape[d] ? stored.stride[d] : 0;
}

static int64_t window_length(const olaconv_problem *problem, int dimension, int64_t results) {
    if (dimension < FIRST_SPATIAL)
        return results;
    const int axis = dimension - FIRST_SPATIAL;
    const int64_t outputs = (results - 1) * problem->pool_step[axis] + problem->pool_window[axis];
    return (outputs - 1) * problem->step[axis] +
           (problem->filter.shape[dimension] - 1) * problem->dilation[axis] + 1;
}

/* A window holds the fill value as a sample, which the input's type may be too narrow for. */
static bool may_have_window(const olaconv_problem *problem, int dimension) {
    const double parts[] = {problem->fill, problem->fill_imaginary};
    for (int part = 0; part < 2 && dimension >= FIRST_SPATIAL; part++) {
        const double fill = held_fill(problem, parts[part]);
        const double held = held_as(problem->input.dtype, fill);
        if (held != fill && !isnan(held))
            return false;
    }
    return dimension != CHANNELS;
}

static void cut_dimension(Chunking *chunking, const olaconv_problem *problem, int dimension,
                          int64_t results) {
    Cut *cut = &chunking->cut[dimension];
    const int axis = dimension - FIRST_SPATIAL;
    const int64_t length = problem->output.shape[dimension];
    cut->period = axis < 0 ? 1 : problem->upsampling[axis];
    results = smaller(round_up(results, cut->period), length);
    /* The places before the window's first sample, and those from that sample on. */
    const int64_t pad = axis < 0 ? 0 : divide_down(problem->pad_before[axis], cut->period);
    const int64_t lead = axis < 0 ? 0 : problem->pad_before[axis] - pad * cut->period;
    const int64_t places = window_length(problem, dimension, results) - lead;
    const int64_t samples = divide_up(larger(places, 1), cut->period);
    cut->count = divide_up(length, results);
    /* Without a cut, a window pays only where most of the input is cropped away. */
    cut->has_window =
        cut->count > 1 || (axis >= 0 && 2 * samples <= problem->input.shape[dimension] &&
                           may_have_window(problem, dimension));
    if (!cut->has_window)
        return;
    chunking->count *= cut->count;
    chunking->chunk.input.shape[dimension] = samples;
    chunking->chunk.output.shape[dimension] = results;
    cut->advance = 1;
    if (axis < 0)
        return;
    cut->advance = saturating_product(problem->step[axis], problem->pool_step[axis]);
    cut->pad = pad;
    chunking->chunk.pad_before[axis] = lead;
    chunking->chunk.pad_after[axis] = places - (samples - 1) * cut->period - 1;
}

double fresh_share(const Chunking *chunking, int dimension) {
    const Cut *cut = &chunking->cut[dimension];
    const int64_t samples = chunking->chunk.input.shape[dimension];
    if (cut->count <= 1)
        return 1;
    return (double)smaller(samples_passed(cut, chunking->chunk.output.shape[dimension]), samples) /
           (double)samples;
}

static Chunking chunking_of(const olaconv_problem *problem, const int64_t *results) {
    Chunking chunking = {.chunk = *problem, .count = 1};
    chunking.chunk.filter = staged_layout(&problem->filter);
    for (int d = 0; d < problem->input.rank && tensor_count(&problem->output) > 0; d++) {
        cut_dimension(&chunking, problem, d, results[d]);
        if (fresh_share(&chunking, d) < fresh_share(&chunking, chunking.sliding))
            chunking.sliding = d;
    }
    pack_like(&chunking.chunk.input, &problem->input, chunking.cut);
    pack_like(&chunking.chunk.output, &problem->output, chunking.cut);
    return chunking;
}

int64_t slot_bytes(const olaconv_tensor *tensor) {
    int64_t bytes = element_bytes(tensor->dtype);
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->stride[d] != 0 || tensor->shape[d] == 0)
            bytes = saturating_product(bytes, tensor->shape[d]);
    return round_up(bytes, BUFFER_ALIGNMENT);
}

int64_t chunking_bytes(const Chunking *chunking) {
    return saturating_product(slot_count(chunking), slot_bytes(&chunking->chunk.input) +
                                                        slot_bytes(&chunking->chunk.output));
}

/* Cuts the outermost dimensions, whose chunks are the longest runs of the caller's memory. */
static void cut_to_size(int64_t *results, const olaconv_problem *problem, const int *order,
                        int64_t bytes) {
    /* Long chunks start on whole cache lines. */
    enum { LONG = 4096, LINE = 64 };
    const Chunking whole = chunking_of(problem, results);
    int64_t parts =
        divide_up(larger(slot_bytes(&whole.chunk.input), slot_bytes(&whole.chunk.output)), bytes);
    for (int place = 0; place < problem->output.rank && parts > 1; place++) {
        const int d = order[place];
        if (!may_have_window(problem, d))
            continue;
        const int64_t length = results[d];
        results[d] = divide_up(length, parts);
        if (results[d] > LONG)
            results[d] = round_up(results[d], LINE);
        parts = divide_up(parts, length);
    }
}

/* Halves the dimension that leaves the fewest bytes for each result. False if none can be halved.
 */
static bool halve(int64_t *results, const olaconv_problem *problem, const int *order) {
    const Chunking before = chunking_of(problem, results);
    int best = -1;
    double least = 0;
    for (int place = 0; place < problem->output.rank; place++) {
        const int d = order[place];
        if (!may_have_window(problem, d) || results[d] == 1)
            continue;
        const int64_t length = results[d];
        results[d] = divide_up(length, 2);
        const Chunking after = chunking_of(problem, results);
        results[d] = length;
        const int64_t input = slot_bytes(&after.chunk.input);
        const double cost = (double)input / (double)tensor_count(&after.chunk.output);
        if (input <= 2 * slot_bytes(&before.chunk.input) && (best < 0 || cost < 0.99 * least)) {
            best = d;
            least = cost;
        }
    }
    if (best >= 0)
        results[best] = divide_up(results[best], 2);
    return best >= 0;
}

Chunking cut_problem(const olaconv_problem *problem, int64_t bytes, int64_t room) {
    int64_t results[OLACONV_MAX_RANK];
    memcpy(results, problem->output.shape, sizeof results);
    if (tensor_count(&problem->output) == 0)
        return chunking_of(problem, results);

    int order[OLACONV_MAX_RANK];
    tensor_order(&problem->output, order);
    Chunking smallest = chunking_of(problem, results);
    cut_to_size(results, problem, order, bytes);
    do {
        const Chunking chunking = chunking_of(problem, results);
        if (chunking_bytes(&chunking) <= room)
            return chunking;
        if (chunking_bytes(&chunking) < chunking_bytes(&smallest))
            smallest = chunking;
    } while (halve(results, problem, order));
    return smallest;
}

Place place_of(const Chunking *chunking, const olaconv_problem *problem, int64_t number) {
    const olaconv_problem *chunk = &chunking->chunk;
    const int sliding = chunking->sliding;
    const int64_t slid = number % chunking->cut[sliding].count;
    int64_t rest = number / chunking->cut[sliding].count;
    Place place = {0};
    for (int d = problem->output.rank - 1; d >= 0; d--) {
        const int64_t results = chunk->output.shape[d];
        const int64_t index = d == sliding ? slid : rest % chunking->cut[d].count;
        rest /= d == sliding ? 1 : chunking->cut[d].count;
        const int64_t last = problem->output.shape[d] - results;
        place.first[d] = smaller(index * results, round_up(last, chunking->cut[d].period));
        place.excess[d] = larger(place.first[d] - last, 0);
        place.repeated[d] = index * results - place.first[d];
    }
    const int64_t moved = chunk->output.shape[sliding] - place.repeated[sliding];
    if (slid > 0)
        place.shared =
            larger(chunk->input.shape[sliding] - samples_passed(&chunking->cut[sliding], moved), 0);
    return place;
}
