#include "fft/partitioned/partitioning.h"

#include "internal/cpu/reals.h"

static void add_level(Partitioning *partitioning, int64_t size) {
    const int64_t first_tap = partitioning->levels > 0 ? 2 * size : 0;
    partitioning->level[partitioning->levels++] =
        (Level){.size = size, .first_tap = first_tap, .points = size * partitioning->parts};
}

/* Each level runs up to the next one's first tap. */
static void count_partitions(Partitioning *partitioning) {
    const double inputs = (double)partitioning->input_lines;
    const double outputs = (double)partitioning->output_lines;
    int64_t end = partitioning->shape.taps;
    for (int index = partitioning->levels - 1; index >= 0; index--) {
        Level *level = &partitioning->level[index];
        level->count = divide_up(end - level->first_tap, level->size);
        end = level->first_tap;
        const double products = outputs * (double)partitioning->shape.inputs * (double)level->count;
        partitioning->cost +=
            (double)partitioning->parts * (products + TRANSFORM_COST * (inputs + outputs));
    }
}

/* Gives the place of `count` arrays of `size` bytes each. */
static int64_t reserve_bytes(Partitioning *partitioning, int64_t count, int64_t size) {
    const int64_t start = partitioning->bytes;
    const int64_t bytes = saturating_product(count, size);
    partitioning->bytes = smaller(round_up(start + bytes, BUFFER_ALIGNMENT), SATURATED);
    return start;
}

static int64_t reserve(Partitioning *partitioning, int64_t count, int64_t reals) {
    return reserve_bytes(partitioning, count, reals * real_bytes(partitioning->shape.dtype));
}

static void lay_out_banks(Partitioning *partitioning) {
    const StreamShape *shape = &partitioning->shape;
    const int64_t pairs = shape->groups * shape->outputs * shape->inputs;
    const int64_t outputs = partitioning->output_lines;
    for (int index = 0; index < partitioning->levels; index++) {
        Level *level = &partitioning->level[index];
        const int64_t reals = 2 * level->points;
        level->filter_at = reserve(partitioning, saturating_product(pairs, level->count), reals);
        level->sums_at = reserve(partitioning, level->count > 1 ? outputs : 0, reals);
        level->results_at = reserve(partitioning, index > 0 ? outputs : 0, reals);
    }
    partitioning->taps_at = reserve(partitioning, pairs, shape->filter_parts * shape->taps);
    partitioning->bank_bytes = partitioning->bytes;
    reserve_bytes(partitioning, shape->changes_filter, partitioning->bank_bytes);

    const int64_t blocks = shape->changes_filter ? 2 : shape->step > 1;
    partitioning->blocks_at =
        reserve(partitioning, outputs, blocks * partitioning->level[0].points);
}

void switch_bank(Partitioning *partitioning) {
    const int64_t shift = partitioning->bank ? -partitioning->bank_bytes : partitioning->bank_bytes;
    for (int index = 0; index < partitioning->levels; index++) {
        Level *level = &partitioning->level[index];
        level->filter_at += shift;
        level->sums_at += shift;
        level->results_at += shift;
    }
    partitioning->taps_at += shift;
    partitioning->bank = !partitioning->bank;
}

static void lay_out(Partitioning *partitioning) {
    const StreamShape *shape = &partitioning->shape;
    const int64_t inputs = partitioning->input_lines;
    lay_out_banks(partitioning);
    for (int index = 0; index < partitioning->levels; index++) {
        Level *level = &partitioning->level[index];
        level->delay_line_at =
            reserve(partitioning, saturating_product(inputs, level->count), 2 * level->points);
    }
    /* A window is read while the block after it arrives, and an outlier for `taps` samples. A
     * change of filter reads one more window than a level has partitions. */
    const int64_t head = partitioning->level[0].size, longest = longest_level(partitioning)->size;
    const int64_t reach = shape->taps + (shape->changes_filter ? 2 * longest : head);
    partitioning->history_length = larger(3 * longest, round_up(reach, longest));
    partitioning->history_at =
        reserve(partitioning, inputs, partitioning->parts * partitioning->history_length);
    partitioning->tables_at = reserve(partitioning, 2 * longest, 2);

    const int64_t planes = inputs * partitioning->parts;
    partitioning->limits_at = reserve(partitioning, shape->groups * shape->inputs, 1);
    partitioning->reaches_at = reserve_bytes(partitioning, planes, sizeof(Reach));
    partitioning->contents_at = reserve_bytes(partitioning, planes, head);
    partitioning->outliers_at = reserve_bytes(
        partitioning, planes, partitioning->history_length / head * (int64_t)sizeof(OutlierRange));
}

Partitioning partition_filter(const StreamShape *shape, int64_t block, int64_t most_points) {
    Partitioning head = {
        .shape = *shape,
        .parts = part_count(shape->dtype),
        .input_lines = shape->batch * shape->groups * shape->inputs,
        .output_lines = shape->batch * shape->groups * shape->outputs,
    };
    const int64_t longest = most_points / head.parts;
    int64_t size = SHORTEST_PARTITION;
    while (size < block && size < longest)
        size *= 2;
    add_level(&head, size);

    /* Bit b of `choice` asks for a level of size * 2^(b + 1). */
    Partitioning best = {.cost = INFINITY};
    for (int choice = 0; choice < 1 << (MAX_LEVELS - 1); choice++) {
        Partitioning trial = head;
        for (int bit = 0; bit < MAX_LEVELS - 1; bit++) {
            const int64_t longer = size << (bit + 1);
            if (choice >> bit & 1 && longer <= longest && 2 * longer < shape->taps)
                add_level(&trial, longer);
        }
        count_partitions(&trial);
        if (trial.cost < best.cost)
            best = trial;
    }
    lay_out(&best);
    return best;
}
