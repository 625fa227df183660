#include "src/verify/sample.h"

#include <stdlib.h>

/* Work is counted in products, not seconds, so that every machine checks the same outputs. */
enum {
    WORK_PER_OUTPUT = 32,
    WORK_FOR_EVERY_OUTPUT = 1 << 27,
    WORK_FOR_A_SAMPLE = 1 << 26,
    MOST_SAMPLES = 1 << 19,
    FEWEST_PLACES = 64, /* in a channel: room for 16 corners, and for seams and random places */
};

Sample sample_plan(const Array *output, int64_t products) {
    const int64_t channels = output->shape[CHANNEL], places = array_place_count(output);
    const int64_t work = products + WORK_PER_OUTPUT;
    Sample sample = {.output = output, .channels = channels, .places = places};

    if (channels * places > WORK_FOR_EVERY_OUTPUT / work) {
        const int64_t samples = smaller(WORK_FOR_A_SAMPLE / work, MOST_SAMPLES);
        sample.channels = smaller(channels, larger(2, samples / smaller(places, FEWEST_PLACES)));
        sample.places = smaller(places, larger(FEWEST_PLACES, samples / sample.channels));
    }
    sample.every_place = sample.places == places;
    return sample;
}

/* Number `number` of `chosen` values spread evenly over 0 to count - 1, both ends included. */
static int64_t spread(int64_t number, int64_t chosen, int64_t count) {
    if (chosen == 1)
        return 0;
    const int64_t last = count - 1, gaps = chosen - 1;
    return last / gaps * number + last % gaps * number / gaps;
}

int64_t sample_channel(const Sample *sample, int64_t number) {
    return spread(number, sample->channels, sample->output->shape[CHANNEL]);
}

/* One channel's places, while they are being chosen. */
typedef struct Picker {
    const Sample *sample;
    uint64_t state;
    int64_t *places;
    int64_t count;
} Picker;

/* SplitMix64. */
static int64_t random_below(Picker *picker, int64_t limit) {
    uint64_t bits = picker->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)limit);
}

static Index random_index(Picker *picker) {
    const Array *output = picker->sample->output;
    return array_index(output, 0, random_below(picker, array_place_count(output)));
}

static void pick(Picker *picker, const Index *index) {
    picker->places[picker->count++] = array_place(picker->sample->output, index);
}

static void pick_corners(Picker *picker) {
    for (int corner = 0; corner < 1 << DIMENSIONS; corner++) {
        if (corner >> CHANNEL & 1)
            continue;
        Index index;
        for (int d = 0; d < DIMENSIONS; d++)
            index.at[d] = corner >> d & 1 ? picker->sample->output->shape[d] - 1 : 0;
        pick(picker, &index);
    }
}

/* Seams are numbered by chunk; in each, its start comes first and then its periodic seams. */
typedef struct SeamList {
    int64_t count, per_chunk;
} SeamList;

static int64_t seams_in_chunk(const Seams *seams, int64_t length) {
    const bool periodic = seams->period > 0 && length > seams->first;
    return 1 + (periodic ? divide_up(length - seams->first, seams->period) : 0);
}

static SeamList list_seams(const Cuts *cuts, int64_t outputs) {
    const int64_t length = (outputs - 1) * cuts->step + 1;
    const int64_t chunk = cuts->seams.chunk > 0 ? smaller(cuts->seams.chunk, length) : length;
    const int64_t earlier_chunks = (length - 1) / chunk;
    const int64_t per_chunk = seams_in_chunk(&cuts->seams, chunk);
    const int64_t in_last = seams_in_chunk(&cuts->seams, length - earlier_chunks * chunk);
    return (SeamList){earlier_chunks * per_chunk + in_last, per_chunk};
}

/* Picks the outputs on both sides of each seam along one axis, or of `limit` of them. */
static void pick_seams(Picker *picker, int dimension, int64_t limit) {
    const Cuts *cuts = &picker->sample->cuts[dimension];
    const int64_t outputs = picker->sample->output->shape[dimension];
    const SeamList list = list_seams(cuts, outputs);

    for (int64_t k = 0; k < smaller(list.count, limit); k++) {
        const int64_t seam = list.count <= limit ? k : random_below(picker, list.count);
        const int64_t within = seam % list.per_chunk;
        int64_t position = seam / list.per_chunk * cuts->seams.chunk;
        if (within > 0)
            position += cuts->seams.first + (within - 1) * cuts->seams.period;
        if (position <= 0 || position > (outputs - 1) * cuts->step)
            continue;

        Index index = random_index(picker);
        index.at[dimension] = divide_up(position, cuts->step);
        pick(picker, &index);
        index.at[dimension]--;
        pick(picker, &index);
    }
}

static int compare_places(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t sample_places(const Sample *sample, int64_t channel, int64_t *places) {
    Picker picker = {.sample = sample, .state = (uint64_t)channel, .places = places};
    pick_corners(&picker);

    /* Seams take up to half of the places, in pairs, shared among the axes that are cut. */
    int64_t cut_axes = 0;
    for (int d = SPACE; d < DIMENSIONS; d++)
        cut_axes += sample->cuts[d].step > 0;
    for (int d = SPACE; d < DIMENSIONS; d++) {
        if (sample->cuts[d].step > 0)
            pick_seams(&picker, d, sample->places / 4 / larger(cut_axes, 1));
    }

    while (picker.count < sample->places) {
        const Index index = random_index(&picker);
        pick(&picker, &index);
    }

    qsort(places, (size_t)picker.count, sizeof places[0], compare_places);
    int64_t distinct = 1;
    for (int64_t k = 1; k < picker.count; k++) {
        if (places[k] != places[distinct - 1])
            places[distinct++] = places[k];
    }
    return distinct;
}
